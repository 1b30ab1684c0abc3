"""A translation model that takes segments and returns hypotheses and their log-probabilities."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from mtcore.core.segments import Hypothesis, Segment
from mtcore.policy.added_characters import NewToken
from mtcore.policy.backends.base import Network, Prompt, Targets
from mtcore.policy.decoding import sampling
from mtcore.policy.decoding.beam_search import beam_search
from mtcore.policy.decoding.vocabulary import Vocabulary
from mtcore.policy.detokenizer import DecodedText
from mtcore.policy.families import Family
from mtcore.policy.log_probs import token_log_probs
from mtcore.runtime.batching import batches_by_length, map_in_batches
from mtcore.runtime.distributed import world
from mtcore.runtime.hardware import CPU, hardware

_MAX_TOKENS = 2048  # in a prompt or a translation, even if the model allows more
_MAX_LOGITS = 2**28  # in one batch; this is 1 GiB in fp32, and a forward pass holds a few copies
# Samples of one prompt that share a KV cache. The cost of attention grows with the square of this.
_MAX_SAMPLES_PER_REQUEST = 32
_MAX_CACHED_PROMPTS = 4096


@dataclass(frozen=True)
class TokenScores:
    """The model's outputs for each token of one translation."""

    log_probs: Tensor  # (tokens,)
    # (tokens, hidden_size) the state before each token, detached
    hidden_states: Tensor | None = None
    entropy: Tensor | None = None  # (tokens,)

    def to(self, device: torch.device) -> "TokenScores":
        """Always copies, because sending a view to another process would send its whole batch."""
        return TokenScores(
            self.log_probs.to(device, copy=True),
            None if self.hidden_states is None else self.hidden_states.to(device, copy=True),
            None if self.entropy is None else self.entropy.to(device, copy=True),
        )


_Scores = list[list[TokenScores]]  # for each segment, the scores of each of its targets


class _DecodeRequest(NamedTuple):
    """A prompt, and the number of samples or beams to decode for it together."""

    number: int  # its index among all the requests of one call
    prompt: Prompt
    num_rows: int

    def estimated_tokens(self, uses_padding: bool) -> int:
        """How many tokens it will add to the KV cache."""
        prompt_length = len(self.prompt.ids)
        prompt_copies = self.num_rows if uses_padding else 1
        # A translation is about as long as its source. A decoder-only prompt holds more than the
        # source, so the length limit gives a second estimate.
        output_length = min(prompt_length, self.prompt.max_new_tokens // 3 + 1)
        return prompt_copies * prompt_length + self.num_rows * output_length


# Returns, for each request, the token ids of each of its translations.
_DecodeBatch = Callable[[Sequence[_DecodeRequest]], list[list[list[int]]]]


class Policy:
    def __init__(
        self,
        network: Network,
        family: Family,
        max_length: int | None = None,
        samples_unknown: bool = False,
    ) -> None:
        """A search never writes `<unk>`. Sampling does if `samples_unknown`, as in the papers."""
        self.network = network
        self.family = family
        self.max_length = max_length
        self.new_tokens: Sequence[NewToken] = ()  # those that the model's files do not have
        self.trained_steps = 0  # optimiser steps applied in this run; 0 is the base model
        config = network.model.config.get_text_config()
        self._max_positions = getattr(config, "max_position_embeddings", None) or 2 * _MAX_TOKENS
        self._prompt_cache: dict[Hashable, Prompt] = {}

        # With a large vocabulary, the logits use most of the memory, so they limit the batch size.
        vocab_size = network.model.get_output_embeddings().out_features
        self._max_batch_tokens = min(hardware().batch_tokens, _MAX_LOGITS // vocab_size)
        self._max_decode_rows = min(hardware().decode_batch_size, _MAX_LOGITS // vocab_size)

        is_end = np.zeros(vocab_size, bool)
        is_end[[token for token in family.end_ids if token < vocab_size]] = True
        detokenizer = family.detokenizer
        text_ids = detokenizer.ids - detokenizer.special_ids
        allowed_ids = text_ids | set(family.end_ids)
        self.suppressed_ids = sorted(set(range(vocab_size)) - allowed_ids)
        self.samples_unknown = samples_unknown
        not_sampled = [
            token
            for token in self.suppressed_ids
            if not samples_unknown or token != detokenizer.unknown_id
        ]
        self._vocabulary, self._sampling_vocabulary = (
            Vocabulary(is_end, torch.tensor(ids, dtype=torch.long, device=network.device))
            for ids in (self.suppressed_ids, not_sampled)
        )

    @property
    def model(self) -> PreTrainedModel:
        return self.network.model

    @property
    def engine(self) -> str:
        """The device and precision, for signatures and cache keys. Both can change the output."""
        device = self.network.device
        uses_tf32 = device != CPU and torch.backends.cuda.matmul.fp32_precision == "tf32"
        precision = "bf16" if self.network.bf16 else "tf32" if uses_tf32 else "fp32"
        weights_suffix = "+half" if self.model.dtype == torch.bfloat16 else ""
        return f"torch-{device.type}-{precision}{weights_suffix}"

    @property
    def max_prompt_tokens(self) -> int:
        if self.network.has_encoder:
            return min(self._max_positions, _MAX_TOKENS)
        # A decoder-only model needs half of its positions for the translation.
        return min(self._max_positions // 2, _MAX_TOKENS)

    def prompt(self, segment: Segment) -> Prompt:
        """A source that is too long for the model is truncated. Use `fits` to check for that."""
        # Prompts are cached, because a training step needs each of them several times.
        key = segment.source, segment.direction, self.max_length, *self.family.demonstrations
        if key not in self._prompt_cache:
            if len(self._prompt_cache) >= _MAX_CACHED_PROMPTS:
                self._prompt_cache.clear()
            self._prompt_cache[key] = self._build_prompt(segment)
        return self._prompt_cache[key]

    def _build_prompt(self, segment: Segment) -> Prompt:
        source = segment.source
        ids = self.family.prompt_ids(source, segment.direction)
        while len(ids) > self.max_prompt_tokens and source:
            source = source[: len(source) * self.max_prompt_tokens // len(ids)]
            ids = self.family.prompt_ids(source, segment.direction)
        prefix = self.family.decoder_prefix(segment.direction)
        free_positions = self._max_positions - len(prefix if self.network.has_encoder else ids)
        max_length = self.max_length or min(32 + len(source.encode()), _MAX_TOKENS)
        return Prompt(ids, prefix, max_new_tokens=max(min(max_length, free_positions), 1))

    def fits(self, segment: Segment, max_tokens: int = _MAX_TOKENS) -> bool:
        """Whether the whole prompt is within both `max_tokens` and the model's own limit."""
        length = len(self.family.prompt_ids(segment.source, segment.direction))
        return length <= min(max_tokens, self.max_prompt_tokens)

    def decode_with_offsets(self, ids: Sequence[int]) -> DecodedText:
        return self.family.detokenizer.decode_with_offsets(ids, self.family.stops_at_line_break)

    def hypothesis(self, ids: Sequence[int]) -> Hypothesis:
        finished = bool(self._vocabulary.is_end[ids[-1]])
        return Hypothesis(tuple(ids), self.decode_with_offsets(ids).text, finished)

    def sample(
        self,
        segments: Sequence[Segment],
        num_samples: int,
        temperature: float,
        epsilon: float = 0,
        seed: int = 0,
        advance: Callable[[int], None] | None = None,
    ) -> list[list[Hypothesis]]:
        """Samples translations of each segment. `advance` receives counts of finished segments."""

        vocabulary = self._sampling_vocabulary if temperature else self._vocabulary

        def sample_batch(requests: Sequence[_DecodeRequest]) -> list[list[list[int]]]:
            prompts = [request.prompt for request in requests]
            counts = [request.num_rows for request in requests]
            seeds = [(seed, request.number) for request in requests]
            samples = iter(
                sampling.sample(
                    self.network, vocabulary, prompts, counts, temperature, epsilon, seeds
                )
            )
            return [list(islice(samples, count)) for count in counts]

        request_sizes = [
            min(_MAX_SAMPLES_PER_REQUEST, num_samples - start)
            for start in range(0, num_samples, _MAX_SAMPLES_PER_REQUEST)
        ]
        return self._decode(segments, sample_batch, request_sizes, advance)

    def search(
        self,
        segments: Sequence[Segment],
        num_beams: int,
        advance: Callable[[int], None] | None = None,
    ) -> list[Hypothesis]:
        """Beam search, or greedy search if there is one beam."""

        def search_batch(requests: Sequence[_DecodeRequest]) -> list[list[list[int]]]:
            prompts = [request.prompt for request in requests]
            return [
                [ids] for ids in beam_search(self.network, self._vocabulary, prompts, num_beams)
            ]

        if num_beams == 1:
            hypotheses = self.sample(segments, 1, temperature=0, advance=advance)
        else:
            hypotheses = self._decode(segments, search_batch, [num_beams], advance)
        return [best for [best] in hypotheses]

    def score(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        temperature: float = 1,
        with_states: bool = False,
    ) -> _Scores:
        """The log-probability of each token of each segment's targets, from one forward pass.

        With `with_states`, the result also has the hidden states and the entropy.
        """
        self._set_training(torch.is_grad_enabled())
        output = self.network.teacher_force(list(map(self.prompt, segments)), targets)
        all_targets = list(chain.from_iterable(targets))
        token_ids = self.network.tensor(list(chain.from_iterable(all_targets)))
        log_probs, entropy = token_log_probs(
            output.logits, output.token_rows, token_ids, temperature, with_entropy=with_states
        )
        fields = [log_probs]
        if with_states:
            fields += [output.hidden_states.detach().float()[output.token_rows], entropy]
        # Each field has the tokens of all targets. Split it by target, and regroup by segment.
        lengths = list(map(len, all_targets))
        by_target = zip(*(field.split(lengths) for field in fields), strict=True)
        return [[TokenScores(*next(by_target)) for _ in group] for group in targets]

    @torch.no_grad()
    def score_no_grad(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        temperature: float = 1,
        with_states: bool = False,
    ) -> _Scores:
        """Like `score`, but without gradients, in micro-batches divided among the processes."""
        is_distributed = world.size > 1

        def score_shard(shard: Sequence[list[int]]) -> list[_Scores]:
            shard_scores = [
                self.score(
                    [segments[index] for index in indices],
                    [targets[index] for index in indices],
                    temperature,
                    with_states,
                )
                for indices in shard
            ]
            if is_distributed:
                return [_copy_scores(scores, CPU) for scores in shard_scores]
            return shard_scores

        micro_batches = self.micro_batches(segments, targets)
        scores_by_segment: dict[int, list[TokenScores]] = {}
        with self.network.inference():
            all_scores = world.map_across_ranks(score_shard, micro_batches)
            for indices, scores in zip(micro_batches, all_scores, strict=True):
                on_device = _copy_scores(scores, self.network.device) if is_distributed else scores
                scores_by_segment.update(zip(indices, on_device, strict=True))
        return [scores_by_segment[index] for index in range(len(segments))]

    def micro_batches(
        self, segments: Sequence[Segment], targets: Targets, min_per_process: int = 1
    ) -> list[list[int]]:
        """Splits the segments' indices into micro-batches that are small enough for `score`."""
        token_costs = []
        for segment, group in zip(segments, targets, strict=True):
            prompt_tokens = len(self.prompt(segment).ids)
            target_tokens = sum(map(len, group))
            if self.network.has_encoder:  # the encoder is about a third of the model
                token_costs.append((prompt_tokens + 2 * target_tokens) // 3)
            else:
                prompt_copies = len(group) if self.network.uses_padding else 1
                token_costs.append(prompt_tokens * prompt_copies + target_tokens)
        overhead = hardware().batch_overhead if self.network.uses_padding else float("inf")
        max_segments = ceil(len(segments) / (min_per_process * world.size))
        return [
            indices[start : start + max_segments]
            for indices in batches_by_length(token_costs, self._max_batch_tokens, overhead)
            for start in range(0, len(indices), max_segments)
        ]

    def _set_training(self, training: bool) -> None:
        if self.model.training != training:  # `train` is slow, because it visits every module
            self.model.train(training)

    @torch.no_grad()
    def _decode(
        self,
        segments: Sequence[Segment],
        decode_batch: _DecodeBatch,
        request_sizes: list[int],
        advance: Callable[[int], None] | None,
    ) -> list[list[Hypothesis]]:
        """Decodes the segments in batches, which are divided among the processes.

        Each segment becomes one request for each number of rows in `request_sizes`.
        """
        self._set_training(False)
        requests_per_segment = len(request_sizes)
        prompts = map(self.prompt, segments)
        requests = [
            _DecodeRequest(number, prompt, num_rows)
            for number, (prompt, num_rows) in enumerate(product(prompts, request_sizes))
        ]
        max_tokens = self._max_kv_cache_tokens()

        def decode_to_hypotheses(batch: list[_DecodeRequest]) -> list[list[Hypothesis]]:
            output_ids = decode_batch(batch)
            if advance:
                # Count each segment at its first request. Assume that all processes keep pace.
                count = sum(request.number % requests_per_segment == 0 for request in batch)
                advance(world.size * count)
            return [list(map(self.hypothesis, translations)) for translations in output_ids]

        def decode_shard(shard: Sequence[_DecodeRequest]) -> list[list[Hypothesis]]:
            rows_in_memory = hardware().kv_cache_bytes() // (
                self.network.state_bytes_per_row() or 1
            )
            max_rows = max(min(self._max_decode_rows, rows_in_memory), 1)
            # With this minimum cost, a batch within `max_tokens` is also within `max_rows`.
            min_cost = max_tokens * max(request_sizes) // max_rows
            uses_padding = self.network.uses_padding
            costs = [max(request.estimated_tokens(uses_padding), min_cost) for request in shard]
            return map_in_batches(
                lambda indices: decode_to_hypotheses([shard[index] for index in indices]),
                costs,
                max_tokens,
            )

        with self.network.inference():
            by_request = iter(world.map_across_ranks(decode_shard, requests))
        return [
            list(chain.from_iterable(islice(by_request, requests_per_segment))) for _ in segments
        ]

    def _max_kv_cache_tokens(self) -> int:
        """The number of tokens whose keys and values fit in the memory that decoding may use."""
        config = self.model.config.get_text_config(decoder=True)
        num_heads = getattr(config, "num_attention_heads", 1)  # a recurrent model has none
        num_kv_heads = getattr(config, "num_key_value_heads", 0) or num_heads
        kv_size = config.hidden_size * num_kv_heads // num_heads
        bytes_per_token = 2 * config.num_hidden_layers * kv_size * torch.float32.itemsize
        return max(hardware().kv_cache_bytes() // bytes_per_token, 1024)


def _copy_scores(scores: _Scores, device: torch.device) -> _Scores:
    return [[target_scores.to(device) for target_scores in group] for group in scores]
