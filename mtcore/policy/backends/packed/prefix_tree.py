"""Merges token sequences into a prefix tree (a trie), so that a common prefix is computed once.

A node is a token together with all the tokens before it. For example, one group that has the
sequences `a b c` and `a b d` has four nodes:

    node            0  1  2  3
    input_ids       a  b  c  d
    position_ids    0  1  2  2
    paths           [0, 1, 2] and [0, 1, 3]

Node 3 attends to the nodes 0, 1 and 3, but not to node 2.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class SequenceGroup(NamedTuple):
    root: Hashable  # sequences share nodes only if their groups have equal roots
    sequences: Sequence[Sequence[int]]


@dataclass(frozen=True)
class PrefixTree:
    input_ids: np.ndarray  # (nodes,)
    position_ids: np.ndarray  # (nodes,)
    paths: list[list[int]]  # the nodes of each sequence
    group_ids: np.ndarray  # (nodes,) the first group that contains each node; non-decreasing
    key_nodes: np.ndarray  # (groups, slots) the nodes on each group's paths, padded with 0
    num_keys: np.ndarray  # (groups,) the number of slots that are not padding
    attention_mask: np.ndarray  # (nodes, slots) true where a node attends to a slot of its group


def build_prefix_tree(groups: Sequence[SequenceGroup], causal: bool = True) -> PrefixTree:
    """A node attends to its path up to itself, or to its whole path if `causal` is false."""
    children: dict[tuple[Hashable, int], int] = {}  # from (parent, token) to a node
    input_ids: list[int] = []
    node_positions: list[int] = []
    first_path_of_node: list[int] = []
    paths: list[list[int]] = []
    group_of_path: list[int] = []
    nodes_of_group: list[np.ndarray] = []

    # Follow each sequence down from its root, and add the nodes that do not exist yet.
    for group_id, (root, sequences) in enumerate(groups):
        for sequence in sequences:
            path: list[int] = []
            parent: Hashable = (root,)  # a tuple, so that a root never equals a node's number
            for position, token in enumerate(sequence):
                node = children.setdefault((parent, token), len(input_ids))
                if node == len(input_ids):
                    input_ids.append(token)
                    node_positions.append(position)
                    first_path_of_node.append(len(paths))
                path.append(node)
                parent = node
            paths.append(path)
            group_of_path.append(group_id)
        nodes_of_group.append(np.unique(np.concatenate(paths[-len(sequences) :])))

    # Give each node of a group one slot in that group's row of keys.
    num_keys = np.array(list(map(len, nodes_of_group)))
    num_slots = num_keys.max()
    key_nodes = np.zeros((len(groups), num_slots), np.int64)
    key_nodes[np.arange(num_slots) < num_keys[:, None]] = np.concatenate(nodes_of_group)

    # Mark the slots that are on each path.
    path_masks = np.zeros((len(paths), num_slots), bool)
    for path_mask, path, group_id in zip(path_masks, paths, group_of_path, strict=True):
        path_mask[np.searchsorted(nodes_of_group[group_id], path)] = True

    # A node takes its group and its mask from the first path that contains it. Every other path
    # through the node has the same nodes before it.
    position_ids = np.array(node_positions)
    first_paths = np.array(first_path_of_node)
    group_ids = np.array(group_of_path)[first_paths]
    attention_mask = path_masks[first_paths]
    if causal:
        attention_mask &= position_ids[key_nodes][group_ids] <= position_ids[:, None]
    return PrefixTree(
        np.array(input_ids), position_ids, paths, group_ids, key_nodes, num_keys, attention_mask
    )
