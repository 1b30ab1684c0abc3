"""What tells whether a gain is real: significance, error rates and checks."""
