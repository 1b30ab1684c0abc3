"""Using a tuned model: its model card, its exports, and interactive translation."""
