"""The fast backend, which uses no padding and computes shared prefixes once."""
