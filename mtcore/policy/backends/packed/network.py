"""The packed backend's forward passes: teacher forcing, and the first step of decoding.

Whatever translations have in common is computed once: the encoded source and its cross-attention
keys, a prompt, the demonstrations that all prompts start with, and a common prefix of the outputs.
"""

from collections.abc import Sequence
from os.path import commonprefix

import numpy as np
from torch import Tensor

from mtcore.policy.backends.base import ForwardOutput, IncrementalDecoder, Network, Prompt, Targets
from mtcore.policy.backends.packed.architectures import PACKED_ARCHITECTURES
from mtcore.policy.backends.packed.architectures.base import PackedArchitecture
from mtcore.policy.backends.packed.attention import (
    CrossAttentionCache,
    KeysAndValues,
    QueryLayout,
    SelfAttention,
    gather_by_group,
    self_attention_masks,
    to_additive_mask,
)
from mtcore.policy.backends.packed.incremental_decoder import PackedIncrementalDecoder
from mtcore.policy.backends.packed.kv_cache import KVCache
from mtcore.policy.backends.packed.prefix_tree import PrefixTree, SequenceGroup, build_prefix_tree

_MAX_TARGETS_PER_GROUP = 8  # the cost of a group's attention grows with the square of its size


class PackedNetwork(Network):
    uses_padding = False

    @property
    def _architecture(self) -> PackedArchitecture:
        model = self.unwrapped_model
        return PACKED_ARCHITECTURES[model.config.model_type](model)

    def teacher_force(self, prompts: Sequence[Prompt], targets: Targets) -> ForwardOutput:
        # Divide each prompt's targets into groups. A target's last token is never an input.
        groups: list[SequenceGroup] = []
        group_prompts: list[Prompt] = []
        first_positions: list[int] = []  # for each target, the position predicting its first token
        for prompt_index, (prompt, prompt_targets) in enumerate(zip(prompts, targets, strict=True)):
            context = prompt.decoder_input_ids
            sequences = [[*context, *target[:-1]] for target in prompt_targets]
            first_positions += [len(context) - 1] * len(sequences)
            for start in range(0, len(sequences), _MAX_TARGETS_PER_GROUP):
                end = start + _MAX_TARGETS_PER_GROUP
                groups.append(SequenceGroup(prompt_index, sequences[start:end]))
                group_prompts.append(prompt)
        tree = self._pack(prompts, groups)

        # Find the node that predicts each token of each target. Logits are computed once a node.
        target_paths = tree.paths[-len(first_positions) :]
        token_nodes = np.concatenate(
            [path[start:] for path, start in zip(target_paths, first_positions, strict=True)]
        )
        output_nodes, token_rows = np.unique(token_nodes, return_inverse=True)
        with self.autocast():
            cross_cache = self._encode(group_prompts)
            logits, hidden_states = self._decode(tree, cross_cache, output_nodes)
        return ForwardOutput(logits, hidden_states, self.tensor(token_rows))

    def start_decoding(self, prompts: Sequence[Prompt]) -> IncrementalDecoder:
        groups = [
            SequenceGroup(index, [prompt.decoder_input_ids]) for index, prompt in enumerate(prompts)
        ]
        tree = self._pack(prompts, groups)
        cross_cache = self._encode(prompts)

        # Run the decoder on the prompts (the prefill), and keep each layer's keys and values.
        prompt_groups = slice(-len(prompts), None)  # `_pack` may have put another group first
        last_nodes = np.array([path[-1] for path in tree.paths[prompt_groups]])
        layers: list[KeysAndValues] = []
        logits, _ = self._decode(tree, cross_cache, last_nodes, saved_layers=layers)
        kv_cache = KVCache(
            [(key[prompt_groups], value[prompt_groups]) for key, value in layers],
            prompt_lengths=tree.num_keys[prompt_groups],
            key_position_ids=tree.position_ids[tree.key_nodes[prompt_groups]],
            cross_cache=cross_cache,
            device=self.device,
        )
        return PackedIncrementalDecoder(self._architecture, kv_cache, logits)

    def _pack(self, prompts: Sequence[Prompt], groups: list[SequenceGroup]) -> PrefixTree:
        """Builds the decoder's prefix tree. The given groups are the last groups of the tree."""
        if self.has_encoder:  # a token's state depends on its source, so prompts share no nodes
            return build_prefix_tree(groups)
        # In a decoder-only model, all sequences can share nodes, so they get the same root. The
        # common prefix of the prompts is a separate group, so its queries pad no other group's row.
        groups = [SequenceGroup(0, group.sequences) for group in groups]
        if common_prefix := commonprefix([prompt.ids for prompt in prompts]):  # noqa: RUF071
            groups.insert(0, SequenceGroup(0, [common_prefix]))
        return build_prefix_tree(groups)

    def _encode(self, prompts: Sequence[Prompt]) -> CrossAttentionCache | None:
        """Runs the encoder, if there is one. The result has one group for each prompt."""
        if not self.has_encoder:
            return None
        # The encoder is not causal, so only identical sources can share nodes.
        groups = [SequenceGroup(tuple(prompt.ids), [prompt.ids]) for prompt in prompts]
        tree = build_prefix_tree(groups, causal=False)
        _, self_attention = self._self_attention(tree, is_decoder=False)
        key_nodes = self.tensor(tree.key_nodes)
        packed_layers = self._architecture.encode(
            self.tensor(tree.input_ids), self.tensor(tree.position_ids), self_attention
        )
        layers = [
            (
                gather_by_group(key, key_nodes).contiguous(),
                gather_by_group(value, key_nodes).contiguous(),
            )
            for key, value in packed_layers
        ]
        is_used = self.tensor(np.arange(key_nodes.shape[1]) < tree.num_keys[:, None])
        return CrossAttentionCache(layers, to_additive_mask(is_used)[:, None, None])

    def _decode(
        self,
        tree: PrefixTree,
        cross_cache: CrossAttentionCache | None,
        output_nodes: np.ndarray,
        saved_layers: list[KeysAndValues] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Runs the decoder on a tree. Returns the logits and hidden states of `output_nodes`."""
        layout, self_attention = self._self_attention(
            tree, is_decoder=True, saved_layers=saved_layers
        )
        return self._architecture.decode(
            self.tensor(tree.input_ids),
            self.tensor(tree.position_ids),
            self_attention,
            cross_cache.cross_attention(layout) if cross_cache else None,
            self.tensor(output_nodes),
        )

    def _self_attention(
        self, tree: PrefixTree, is_decoder: bool, saved_layers: list[KeysAndValues] | None = None
    ) -> tuple[QueryLayout, SelfAttention]:
        """Attention among a tree's nodes. Each call adds its keys and values to `saved_layers`."""
        layout = QueryLayout(tree.group_ids, len(tree.key_nodes), self.device)
        key_nodes = self.tensor(tree.key_nodes)
        mask_for = self_attention_masks(
            layout,
            tree.attention_mask,
            tree.position_ids,
            tree.position_ids[tree.key_nodes],
            self._architecture.position_bias(is_decoder),
            self.device,
        )
        # Cache the mask now. With gradient checkpointing, a layer must do the same operations when
        # it is recomputed, so the layer must not be the one to compute the mask.
        mask_for(None)

        def self_attention(
            layer_index: int,
            query: Tensor,
            key: Tensor,
            value: Tensor,
            scale: float,
            dropout: float,
            sliding_window: int | None = None,
            softcap: float | None = None,
        ) -> Tensor:
            key = gather_by_group(key, key_nodes)
            value = gather_by_group(value, key_nodes)
            if saved_layers is not None:
                saved_layers.append((key, value))
            mask = mask_for(sliding_window)
            return layout.attend(query, key, value, mask, scale, dropout, softcap)

        return layout, self_attention
