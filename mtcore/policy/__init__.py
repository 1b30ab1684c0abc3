"""The translation model: its prompts, decoding, log-probabilities and export."""
