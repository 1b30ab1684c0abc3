"""The translation model: its prompts, decoding, log-probabilities, loading and saving."""
