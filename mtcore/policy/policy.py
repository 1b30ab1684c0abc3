"""A translation model that takes segments and gives hypotheses and their log-probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mtcore.batching import map_by_length
from mtcore.hardware import hardware
from mtcore.policy import decoding
from mtcore.policy.families import Family
from mtcore.policy.network import Network, Prompt
from mtcore.policy.spelling import Spelled
from mtcore.segments import Hypothesis, Segment

_MAX_TOKENS = 2048  # on either side, for a model whose positions have no limit or a higher one
_MAX_LOGITS = 2**28  # at once: a gigabyte, of which a pass holds a few copies

Targets = Sequence[Sequence[Sequence[int]]]  # for each segment, the token ids of its translations


@dataclass(frozen=True)
class TokenScores:
    """One translation, token by token."""

    log_probs: Tensor  # (tokens,)
    hidden: Tensor | None = None  # (tokens, width), detached: the state before each token
    entropy: Tensor | None = None  # (tokens,)


class Policy:
    def __init__(self, network: Network, family: Family, max_length: int | None = None) -> None:
        self.network = network
        self.family = family
        self.max_length = max_length
        config = network.model.config.get_text_config()
        self._positions = getattr(config, "max_position_embeddings", None) or 2 * _MAX_TOKENS
        size = network.model.get_output_embeddings().out_features
        # With a large vocabulary it is the logits that fill the memory.
        self.batch_tokens = min(hardware().batch_tokens, _MAX_LOGITS // size)
        self._least_cost = hardware().decode_tokens * size // _MAX_LOGITS
        speller, device = family.speller, network.device
        ends = torch.zeros(size, dtype=torch.bool, device=device)
        ends[[token for token in family.end_ids if token < size]] = True
        allowed = (speller.ids - speller.special_ids) | {
            family.tokenizer.unk_token_id,
            *family.end_ids,
        }
        banned = torch.tensor(sorted(set(range(size)) - allowed), dtype=torch.long, device=device)
        self._vocabulary = decoding.Vocabulary(ends, banned)

    @property
    def model(self) -> Any:
        return self.network.model

    @property
    def engine(self) -> str:
        """What decodes, for signatures: another device or precision can give other text."""
        weights = "+half" if self.model.dtype == torch.bfloat16 else ""
        return (
            f"torch-{self.network.device.type}-{'bf16' if self.network.bf16 else 'fp32'}{weights}"
        )

    @property
    def max_prompt_tokens(self) -> int:
        shared = 1 if self.network.has_encoder else 2  # a decoder-only model must leave room
        return min(self._positions // shared, _MAX_TOKENS)

    def prompt(self, segment: Segment) -> Prompt:
        """A source that is too long for the model loses its end; `fits` tells."""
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

    def spell(self, ids: Sequence[int]) -> Spelled:
        return self.family.speller.spell(ids, self.family.one_line)

    def hypothesis(self, ids: Sequence[int]) -> Hypothesis:
        return Hypothesis(tuple(ids), self.spell(ids).text, bool(self._vocabulary.ends[ids[-1]]))

    def sample(
        self,
        segments: Sequence[Segment],
        count: int,
        temperature: float,
        epsilon: float = 0,
        seed: int = 0,
        advance: Callable[[int], None] | None = None,
    ) -> list[list[Hypothesis]]:
        generator = torch.Generator(self.network.device).manual_seed(seed)

        def decode(prompts: list[Prompt]) -> list[list[list[int]]]:
            return decoding.draw(
                self.network, self._vocabulary, prompts, count, temperature, epsilon, generator
            )

        return self._decode(segments, decode, count, advance)

    def search(
        self, segments: Sequence[Segment], beams: int, advance: Callable[[int], None] | None = None
    ) -> list[Hypothesis]:
        """Beam search; with one beam, greedy."""
        if beams == 1:
            return [found[0] for found in self.sample(segments, 1, 0, advance=advance)]

        def decode(prompts: list[Prompt]) -> list[list[list[int]]]:
            return [
                [ids]
                for ids in decoding.beam_search(self.network, self._vocabulary, prompts, beams)
            ]

        return [found[0] for found in self._decode(segments, decode, beams, advance)]

    def score(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        temperature: float = 1,
        states: bool = False,
    ) -> list[list[TokenScores]]:
        """The log-probability of each token of each segment's targets, in one pass."""
        from trl.trainer.utils import entropy_from_logits, selective_log_softmax

        self.model.train(torch.is_grad_enabled())
        logits, hidden = self.network.teacher_force(list(map(self.prompt, segments)), targets)
        rows = [target for group in targets for target in group]
        ids = torch.tensor([token for row in rows for token in row], device=logits.device)
        # All tokens as one row, since TRL loops over rows.
        columns = [selective_log_softmax(logits[None], ids[None], temperature)[0]]
        if states:
            columns += [hidden.detach().float(), entropy_from_logits(logits.detach() / temperature)]
        split = zip(*(column.split(list(map(len, rows))) for column in columns), strict=True)
        return [[TokenScores(*next(split)) for _ in group] for group in targets]

    @torch.no_grad()
    def score_frozen(
        self,
        segments: Sequence[Segment],
        targets: Targets,
        temperature: float = 1,
        states: bool = False,
    ) -> list[list[TokenScores]]:
        """As `score`, with no gradient, in as many passes as suit the device."""

        def work(batch: list[int]) -> list[list[TokenScores]]:
            return self.score(
                [segments[i] for i in batch], [targets[i] for i in batch], temperature, states
            )

        costs = self.costs(segments, targets)
        with self.network.precision():
            return map_by_length(work, costs, self.batch_tokens, hardware().batch_overhead)

    def costs(self, segments: Sequence[Segment], targets: Targets) -> list[int]:
        """About how many tokens `score` passes through the model for each segment."""
        costs = []
        for segment, group in zip(segments, targets, strict=True):
            prompt, longest = len(self.prompt(segment).ids), max(map(len, group))
            if self.network.has_encoder:  # the encoder is about a third of the model
                costs.append((prompt + 2 * longest * len(group)) // 3)
            else:
                costs.append((prompt + longest) * len(group))
        return costs

    @torch.no_grad()
    def _decode(
        self,
        segments: Sequence[Segment],
        decode: Callable[[list[Prompt]], list[list[list[int]]]],
        rows_each: int,
        advance: Callable[[int], None] | None,
    ) -> list[list[Hypothesis]]:
        self.model.eval()
        prompts = list(map(self.prompt, segments))

        def work(batch: list[int]) -> list[list[Hypothesis]]:
            decoded = decode([prompts[index] for index in batch])
            if advance:
                advance(len(batch))
            return [list(map(self.hypothesis, group)) for group in decoded]

        lengths = [max(len(prompt.ids), self._least_cost) * rows_each for prompt in prompts]
        with self.network.precision():
            return map_by_length(work, lengths, hardware().decode_tokens)
