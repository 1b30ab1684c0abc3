"""Training a model that marks errors, and measuring one."""
