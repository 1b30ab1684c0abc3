"""Ancestral sampling, greedy search and beam search. A finished row leaves the batch at once.

This package does not read the checkpoint's generation config, because its settings (beams, top-k,
a forced end token) would change the output without the user asking for it.
"""
