"""The options that a user can set, and how they are resolved, stored and upgraded."""
