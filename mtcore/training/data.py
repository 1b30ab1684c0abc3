"""The training segments of a run: shuffled, read lazily, and without test or dev sources."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import count, cycle, islice
from typing import Any, NamedTuple, Self

import numpy as np

from mtcore.config.training import TrainingSpec
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.leakage import find_sources, source_key, source_keys
from mtcore.data.source_record import EMPTY_RECORD, SourceRecord
from mtcore.run.context import RunContext

_READ_SIZE = 1024


class TrainingRow(NamedTuple):
    segment: Segment  # as it is stored
    sentences: list[Segment]  # as the model sees it


class TrainingData:
    def __init__(
        self,
        run: RunContext[TrainingSpec],
        test: Sequence[Segment],
        ancestors: SourceRecord = EMPTY_RECORD,
    ) -> None:
        """No held-out segment has a source that the `ancestors` were trained on."""
        self._run, self._spec = run, run.spec
        self._choice = run.datasets.choose_training_rows(run.spec, test, ancestors)
        self._corpora, self._rows = self._choice.corpora, self._choice.rows
        self.held_out = self._choice.held_out
        self._evaluated = [*test, *self.held_out]
        self.too_long = 0  # the number of rows skipped so far in the first epoch
        self._position = 0  # the number of rows read so far, in all epochs
        self._stream = self._iterate()
        if overlap := self._choice.overlap:
            run.reporter.info(
                f"{overlap:,} of {len(self._corpora):,} training segments are left out, "
                "because their sources are in a test or dev set."
            )

    def __len__(self) -> int:
        return len(self._rows)

    def next(self, size: int) -> list[Segment]:
        """The sentences of the next `size` rows."""
        return [sentence for row in self.next_rows(size) for sentence in row.sentences]

    def next_rows(self, size: int) -> list[TrainingRow]:
        """The next rows that the model can train on. Each epoch has a new order."""
        return list(islice(self._stream, size))

    def peek(self, size: int) -> list[Segment]:
        """The first sentences of the first epoch."""
        return self.prepare(self.first_rows(size))[:size]

    def first_rows(self, size: int) -> Iterator[Segment]:
        """The first segments of the first epoch, as they are stored."""
        rows = self._rows[:size]
        for start in range(0, len(rows), _READ_SIZE):
            yield from self._corpora.read(rows[start : start + _READ_SIZE])

    def prepare(self, segments: Iterable[Segment]) -> list[Segment]:
        """The segments' sentences, as the model sees them."""
        return [sentence for segment in segments for sentence in self._sentences(segment)]

    def subset(self, choose: Callable[[Sequence[Segment]], list[Segment]]) -> Self:
        """A copy with only the chosen sentences. Reading from it does not advance this object."""
        subset = copy(self)
        subset._position = subset.too_long = 0
        subset._stream = subset._iterate()
        chosen = choose(subset.next(min(len(self), 16)))
        subset._stream = cycle([TrainingRow(sentence, [sentence]) for sentence in chosen])
        subset.held_out = choose(self.held_out)
        return subset

    def post_edit_drafts(self, rows: Sequence[TrainingRow]) -> dict[Segment, list[str]]:
        """For each sentence of a post-edit, the machine translations that it corrects."""
        wanted = {row.segment for row in rows}
        drafts = defaultdict(list)
        for corpus, direction, *_ in self._corpora.parts:
            if corpus.is_post_edits:
                found = find_sources(corpus, (segment.source for segment in wanted))
                for row, rating in zip(corpus.take(found), corpus.ratings(found), strict=True):
                    if (segment := replace(row, direction=direction)) in wanted:
                        for sentence, draft in self._draft_sentences(segment, rating.translation):
                            drafts[sentence].append(draft)
        return dict(drafts)

    def _draft_sentences(self, segment: Segment, draft: str) -> Iterator[tuple[Segment, str]]:
        """Each sentence with its part of the draft, if the draft has the same sentences."""
        parts = self._sentences(replace(segment, references=(draft,)))
        part_of = {part.source: part.references[0] for part in parts if part.references}
        for sentence in self._sentences(segment):
            if sentence.source in part_of:
                yield sentence, part_of[sentence.source]

    def source_record(self) -> SourceRecord:
        """Every row of an epoch counts as trained on, even if training stops before it."""
        return self._choice.source_record()

    def state_dict(self) -> dict[str, Any]:
        return {"position": self._position, "too_long": self.too_long}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._position, self.too_long = state["position"], state["too_long"]
        self._stream = self._iterate()

    def _iterate(self) -> Iterator[TrainingRow]:
        first_epoch, offset = divmod(self._position, len(self._rows))
        for epoch in count(first_epoch):
            shuffle = np.random.default_rng([self._spec.seed, 2, epoch]).permutation
            rows = shuffle(self._rows) if epoch else self._rows
            for start in range(offset if epoch == first_epoch else 0, len(rows), _READ_SIZE):
                for segment in self._corpora.read(rows[start : start + _READ_SIZE]):
                    self._position += 1
                    sentences = self._without_evaluated(self._sentences(segment))
                    if sentences and all(map(self._fits, sentences)):
                        yield TrainingRow(segment, sentences)
                    elif not epoch:
                        self.too_long += 1
            if self.too_long == len(rows):
                raise InputError(
                    "every training segment is longer than `max_source_length` or the model "
                    "allows, or has no words"
                )

    def _sentences(self, segment: Segment) -> list[Segment]:
        split = self._run.translator.training_segments
        sentences = split(segment)
        if segment.references and not self._spec.references_needed_by():
            # A reference with other sentences than its source need not keep the source whole.
            return max(sentences, split(segment.without_references()), key=len)
        return sentences

    def _without_evaluated(self, sentences: list[Segment]) -> list[Segment]:
        """One sentence of a longer segment can be the whole source of a test or dev segment."""
        if len(sentences) < 2:
            return sentences
        return [item for item in sentences if source_key(item.source) not in self._evaluated_keys]

    @cached_property
    def _evaluated_keys(self) -> set[str]:
        split = [self._sentences(segment.without_references()) for segment in self._evaluated]
        return set(source_keys([sentences[0].source for sentences in split if len(sentences) == 1]))

    def _fits(self, segment: Segment) -> bool:
        policy, limit = self._run.policy, self._spec.max_source_length
        target = policy.family.target_ids(segment.reference or "")
        if self._spec.extends_vocabulary and policy.family.has_unknown_token(target):
            return False
        return policy.fits(segment, limit) and len(target) < min(limit, policy.max_prompt_tokens)
