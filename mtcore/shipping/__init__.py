"""Getting a tuned model into use: its card, its exports, and trying it out."""
