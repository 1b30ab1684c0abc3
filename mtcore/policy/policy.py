"""A translation model that takes segments and gives hypotheses and their log-probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtcore.core.segments import Hypothesis, Segment
from mtcore.policy import decoding
from mtcore.policy.backends.base import Network, Prompt, Targets
from mtcore.policy.detokenizer import DecodedText
from mtcore.policy.families import Family
from mtcore.policy.log_probs import token_log_probs
from mtcore.runtime.batching import by_length, map_by_length
from mtcore.runtime.distributed import world
from mtcore.runtime.hardware import CPU, hardware

_MAX_TOKENS = 2048  # on either side, for a model whose positions have no limit or a higher one
_MAX_LOGITS = 2**28  # at once: a gigabyte, of which a pass holds a few copies
_MAX_SIBLINGS = 32  # samples that share one pool; their attention grows with the square of this


@dataclass(frozen=True)
class TokenScores:
    """One translation, token by token."""

    log_probs: Tensor  # (tokens,)
    hidden: Tensor | None = None  # (tokens, width), detached: the state before each token
    entropy: Tensor | None = None  # (tokens,)

    def to(self, device: Any) -> "TokenScores":
        """A copy with its own storage, or sending it would send its whole batch."""
        parts = self.log_probs, self.hidden, self.entropy
        return TokenScores(*(one if one is None else one.to(device, copy=True) for one in parts))  # type: ignore[arg-type]


class _Part(NamedTuple):
    """Some of the rows that are decoded for one prompt."""

    number: int
    prompt: Prompt
    rows: int

    def tokens(self, padded: bool) -> int:
        """A translation is about as long as its source; a decoder-only prompt holds more."""
        length = len(self.prompt.ids)
        copies = self.rows if padded else 1
        return copies * length + self.rows * min(length, self.prompt.limit // 3 + 1)


class Policy:
    def __init__(self, network: Network, family: Family, max_length: int | None = None) -> None:
        self.network = network
        self.family = family
        self.max_length = max_length
        self.trained_steps = 0  # optimiser steps applied in this run; 0 is the base model
        config = network.model.config.get_text_config()
        self._positions = getattr(config, "max_position_embeddings", None) or 2 * _MAX_TOKENS
        size = network.model.get_output_embeddings().out_features
        # With a large vocabulary it is the logits that fill the memory.
        self.batch_tokens = min(hardware().batch_tokens, _MAX_LOGITS // size)
        self._most_rows = min(hardware().decode_rows, _MAX_LOGITS // size)
        self._prompts: dict[Any, Prompt] = {}
        speller, device = family.detokenizer, network.device
        ends = np.zeros(size, bool)
        ends[[token for token in family.end_ids if token < size]] = True
        allowed = (speller.ids - speller.special_ids) | {speller.unknown_id, *family.end_ids}
        self.banned = sorted(set(range(size)) - allowed)
        banned = torch.tensor(self.banned, dtype=torch.long, device=device)
        self._vocabulary = decoding.Vocabulary(ends, banned)

    @property
    def model(self) -> Any:
        return self.network.model

    @property
    def engine(self) -> str:
        """What decodes, for signatures: another device or precision can give other text."""
        weights = "+half" if self.model.dtype == torch.bfloat16 else ""
        device = self.network.device
        rounds = device != CPU and torch.backends.cuda.matmul.fp32_precision == "tf32"
        precision = "bf16" if self.network.bf16 else "tf32" if rounds else "fp32"
        return f"torch-{device.type}-{precision}{weights}"

    @property
    def max_prompt_tokens(self) -> int:
        shared = 1 if self.network.has_encoder else 2  # a decoder-only model must leave room
        return min(self._positions // shared, _MAX_TOKENS)

    def prompt(self, segment: Segment) -> Prompt:
        """A source that is too long for the model loses its end; `fits` tells."""
        # A training step asks for each prompt several times.
        key = segment.source, segment.direction, self.max_length, *self.family.demonstrations
        if key not in self._prompts:
            if len(self._prompts) >= 4096:
                self._prompts.clear()
            self._prompts[key] = self._make_prompt(segment)
        return self._prompts[key]

    def _make_prompt(self, segment: Segment) -> Prompt:
        source = segment.source
        ids = self.family.prompt_ids(source, segment.direction)
        while len(ids) > self.max_prompt_tokens and source:
            source = source[: len(source) * self.max_prompt_tokens // len(ids)]
            ids = self.family.prompt_ids(source, segment.direction)
        prefix = self.family.decoder_prefix(segment.direction)
        room = self._positions - len(prefix if self.network.has_encoder else ids)
        limit = self.max_length or min(32 + len(source.encode()), _MAX_TOKENS)
        return Prompt(ids, prefix, max(min(limit, room), 1))

    def fits(self, segment: Segment, limit: int = _MAX_TOKENS) -> bool:
        length = len(self.family.prompt_ids(segment.source, segment.direction))
        return length <= min(limit, self.max_prompt_tokens)

    def decode_with_offsets(self, ids: Sequence[int]) -> DecodedText:
        return self.family.detokenizer.decode_with_offsets(ids, self.family.one_line)

    def hypothesis(self, ids: Sequence[int]) -> Hypothesis:
        return Hypothesis(
            tuple(ids), self.decode_with_offsets(ids).text, bool(self._vocabulary.ends[ids[-1]])
        )

    def sample(
        self,
        segments: Sequence[Segment],
        count: int,
        temperature: float,
        epsilon: float = 0,
        seed: int = 0,
        advance: Callable[[int], None] | None = None,
    ) -> list[list[Hypothesis]]:
        shares = [min(_MAX_SIBLINGS, count - start) for start in range(0, count, _MAX_SIBLINGS)]

        def decode(parts: Sequence[_Part]) -> list[list[list[int]]]:
            prompts, counts = [part.prompt for part in parts], [part.rows for part in parts]
            seeds = [(seed, part.number) for part in parts]
            drawn = iter(
                decoding.draw(
                    self.network, self._vocabulary, prompts, counts, temperature, epsilon, seeds
                )
            )
            return [list(islice(drawn, size)) for size in counts]

        return self._decode(segments, decode, shares, advance)

    def search(
        self, segments: Sequence[Segment], beams: int, advance: Callable[[int], None] | None = None
    ) -> list[Hypothesis]:
        """Beam search; with one beam, greedy."""
        if beams == 1:
            return [found[0] for found in self.sample(segments, 1, 0, advance=advance)]

        def decode(parts: Sequence[_Part]) -> list[list[list[int]]]:
            prompts = [part.prompt for part in parts]
            found = decoding.beam_search(self.network, self._vocabulary, prompts, beams)
            return [[ids] for ids in found]

        return [found[0] for found in self._decode(segments, decode, [beams], advance)]

    def score(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        temperature: float = 1,
        states: bool = False,
    ) -> list[list[TokenScores]]:
        """The log-probability of each token of each segment's targets, in one pass."""
        self._set_training(torch.is_grad_enabled())
        forced = self.network.teacher_force(list(map(self.prompt, segments)), targets)
        rows = [target for own in targets for target in own]
        ids = self.network.tensor([token for row in rows for token in row])
        log_probs, entropy = token_log_probs(forced.logits, forced.rows, ids, temperature, states)
        columns = [log_probs]
        if states:
            columns += [forced.hidden.detach().float()[forced.rows], entropy]
        split = zip(*(column.split(list(map(len, rows))) for column in columns), strict=True)
        return [[TokenScores(*next(split)) for _ in own] for own in targets]

    @torch.no_grad()
    def score_no_grad(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        temperature: float = 1,
        states: bool = False,
    ) -> list[list[TokenScores]]:
        """As `score`, with no gradient, in as many passes as suit the device."""
        shared = world.size > 1

        def work(own: Sequence[list[int]]) -> list[list[list[TokenScores]]]:
            picked = (([segments[i] for i in part], [targets[i] for i in part]) for part in own)
            done = [self.score(*chosen, temperature, states) for chosen in picked]
            return [_moved(part, "cpu") for part in done] if shared else done

        parts = self.micro_batches(segments, targets)
        found: dict[int, list[TokenScores]] = {}
        with self.network.inference():
            for part, done in zip(parts, world.map_across_ranks(work, parts), strict=True):
                scores = _moved(done, self.network.device) if shared else done
                found.update(zip(part, scores, strict=True))
        return [found[index] for index in range(len(segments))]

    def micro_batches(
        self, segments: Sequence[Segment], targets: Targets, least: int = 1
    ) -> list[list[int]]:
        """The segments' positions, in parts that `score` can take: `least` a process, or more."""
        costs = []
        for segment, rows in zip(segments, targets, strict=True):
            prompt, written = len(self.prompt(segment).ids), sum(map(len, rows))
            if self.network.has_encoder:  # the encoder is about a third of the model
                costs.append((prompt + 2 * written) // 3)
            else:
                costs.append(prompt * (len(rows) if self.network.pads else 1) + written)
        overhead = hardware().batch_overhead if self.network.pads else float("inf")
        most = ceil(len(segments) / (least * world.size))
        return [
            similar[start : start + most]
            for similar in by_length(costs, self.batch_tokens, overhead)
            for start in range(0, len(similar), most)
        ]

    def _set_training(self, training: bool) -> None:
        if self.model.training != training:  # setting it visits every module
            self.model.train(training)

    @torch.no_grad()
    def _decode(
        self,
        segments: Sequence[Segment],
        decode: Callable[[Sequence[_Part]], list[list[list[int]]]],
        shares: list[int],
        advance: Callable[[int], None] | None,
    ) -> list[list[Hypothesis]]:
        """Each segment is decoded once for each of `shares`, which is a number of rows."""
        self._set_training(False)
        pairs = product(map(self.prompt, segments), shares)
        parts = [_Part(number, *pair) for number, pair in enumerate(pairs)]
        budget, processes = self._decode_tokens(), world.size

        def work(batch: list[_Part]) -> list[list[Hypothesis]]:
            decoded = decode(batch)
            if advance:
                advance(processes * sum(part.number % len(shares) == 0 for part in batch))
            return [list(map(self.hypothesis, rows)) for rows in decoded]

        def in_batches(own: Sequence[_Part]) -> list[list[Hypothesis]]:
            rows = min(
                self._most_rows, hardware().decode_bytes() // (self.network.state_bytes() or 1)
            )
            least = budget * max(shares) // max(rows, 1)
            lengths = [max(part.tokens(self.network.pads), least) for part in own]
            return map_by_length(lambda batch: work([own[i] for i in batch]), lengths, budget)

        with self.network.inference():
            found = iter(world.map_across_ranks(in_batches, parts))
        return [[one for rows in islice(found, len(shares)) for one in rows] for _ in segments]

    def _decode_tokens(self) -> int:
        """How many tokens' keys and values fit the memory that decoding may use."""
        config = self.model.config.get_text_config(decoder=True)
        heads = getattr(config, "num_attention_heads", 1)  # a recurrent model has none
        width = config.hidden_size * (getattr(config, "num_key_value_heads", 0) or heads) // heads
        size = 2 * config.num_hidden_layers * width * 4
        return max(hardware().decode_bytes() // size, 1024)


def _moved(scores: list[list[TokenScores]], device: Any) -> list[list[TokenScores]]:
    return [[one.to(device) for one in row] for row in scores]
