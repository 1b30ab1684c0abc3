"""Preference pairs, and the DPO and CPO updates that learn from them."""
