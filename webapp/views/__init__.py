"""The pages. Middleware requires sign-in for all that do not opt out."""
