"""The fast backend, which uses no padding and computes shared prefixes once.

Terms that this package uses:

- Packed tokens are concatenated along one axis, so hidden states are (tokens, hidden_size).
- A group is a set of sequences that attend over one list of keys, such as the samples of a source.
  Only attention needs padding, and it has one padded row for each group.
- A slot is a position in a group's list of keys. A mask says which slots a token attends to.

Start reading at `network.py`.
"""
