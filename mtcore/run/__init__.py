"""The services of one run: its data, metrics, model, cache, checkpoints and evaluation."""
