"""Token sequences as trees, so that a start which several have in common is computed once.

A node is a token with all that comes before it. Nodes lie end to end, with no padding. Only
attention needs them in rows: a group of sequences, such as one source's samples, makes one row.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Forest:
    ids: np.ndarray  # (nodes,)
    positions: np.ndarray  # (nodes,)
    paths: list[list[int]]  # each sequence's nodes
    group_of: np.ndarray  # (nodes,) the first group to have each; never falling
    keys: np.ndarray  # (groups, slots) the nodes on each group's paths; padded with 0
    sizes: np.ndarray  # (groups,) slots in use
    sees: np.ndarray  # (nodes, slots) true where the slot of its group is on the node's path


def grow(groups: Sequence[tuple[Hashable, Sequence[Sequence[int]]]], causal: bool = True) -> Forest:
    """A group is a root and its sequences. Sequences share nodes only if they share a root."""
    nodes: dict[tuple[Hashable, int], int] = {}
    ids: list[int] = []
    made: list[tuple[int, int]] = []  # each node's position, and the path that made it
    paths: list[list[int]] = []
    owners: list[int] = []
    slots: list[np.ndarray] = []
    for group, (root, sequences) in enumerate(groups):
        for sequence in sequences:
            path: list[int] = []
            parent: Hashable = (root,)
            for position, token in enumerate(sequence):
                parent = node = nodes.setdefault((parent, token), len(ids))
                if node == len(ids):
                    ids.append(token)
                    made.append((position, len(paths)))
                path.append(node)
            paths.append(path)
            owners.append(group)
        slots.append(np.unique(np.concatenate(paths[-len(sequences) :])))

    sizes = np.array(list(map(len, slots)))
    keys = np.zeros((len(groups), sizes.max()), np.int64)
    keys[np.arange(sizes.max()) < sizes[:, None]] = np.concatenate(slots)
    on_path = np.zeros((len(paths), sizes.max()), bool)
    for row, path, group in zip(on_path, paths, owners, strict=True):
        row[np.searchsorted(slots[group], path)] = True
    positions, makers = np.array(made).T.copy()
    group_of, sees = np.array(owners)[makers], on_path[makers]
    if causal:
        sees &= positions[keys][group_of] <= positions[:, None]
    return Forest(np.array(ids), positions, paths, group_of, keys, sizes, sees)
