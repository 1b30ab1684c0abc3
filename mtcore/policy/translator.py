"""The one path from a segment to its translation. Scoring, training and delivery all take it."""

from collections.abc import Callable, Sequence
from functools import partial

from mtcore.config.base import RunSpec
from mtcore.core.languages import Direction
from mtcore.core.segments import Hypothesis, Segment, Translation
from mtcore.core.text import map_offsets
from mtcore.policy.attention_weights import source_attention
from mtcore.policy.policy import Policy
from mtcore.processing.postprocess import Draft, Postprocessor, needs_alignment
from mtcore.processing.preprocess import Preprocessor
from mtcore.processing.sentences import Unit
from mtcore.processing.template import Sentence, Template, all_sentences
from mtcore.processing.training_pairs import training_pairs

Decode = Callable[[list[Segment]], list[Hypothesis]]

# Longer text is divided even if the model has the positions for it, because few models were
# trained on more, and they then leave parts out.
_MAX_TOKENS: dict[Unit, int] = {"sentence": 200, "line": 1024}
_MIN_TOKENS = 16


class Translator:
    def __init__(self, policy: Policy, spec: RunSpec) -> None:
        self.policy = policy
        self._protect = spec.protect_text
        splits = spec.split_sentences
        if splits is None:
            splits = not policy.family.reads_paragraphs
        self.unit: Unit = "sentence" if splits else "line"
        self.is_bare = spec.is_bare
        self._preprocessors: dict[Direction, Preprocessor] = {}

    @property
    def signature(self) -> str:
        """How the text is prepared, for the signature of a score."""
        if self.is_bare:
            return "bare"
        return f"{self.unit}s+protected" if self._protect else f"{self.unit}s"

    def search(self, segments: Sequence[Segment], num_beams: int) -> list[Translation]:
        return self.translate(segments, partial(self.policy.search, num_beams=num_beams))

    def translate(self, segments: Sequence[Segment], decode: Decode) -> list[Translation]:
        """`decode` is called once, with each distinct sentence that the model must translate."""
        templates = [self._template(segment) for segment in segments]
        inputs = {
            sentence: Segment(sentence.text, (), segment.direction)
            for segment, template in zip(segments, templates, strict=True)
            for sentence in all_sentences(template)
        }
        distinct = list(dict.fromkeys(inputs.values()))
        by_input = dict(zip(distinct, decode(distinct) if distinct else [], strict=True))
        hypotheses = {sentence: by_input[source] for sentence, source in inputs.items()}
        drafts = self._drafts(inputs, hypotheses)
        translations = []
        for segment, template in zip(segments, templates, strict=True):
            parts = [hypotheses[sentence] for sentence in all_sentences(template)]
            postprocessor = Postprocessor(segment.source, segment.direction, self._protect, drafts)
            text = postprocessor.translation(template)
            finished = all(hypothesis.finished for hypothesis in parts)
            translations.append(Translation(text, finished, self._token_offsets(parts, text)))
        return translations

    def training_segments(self, segment: Segment) -> list[Segment]:
        """What the model trains on for one segment: its sentences, prepared as for translating."""
        if self.is_bare:
            return [segment]
        direction = segment.direction
        if segment.reference is None:
            sentences = all_sentences(self._template(segment))
            return [Segment(sentence.text, (), direction) for sentence in sentences]
        pairs_of = partial(training_pairs, self._preprocessor(direction), segment.source)
        first, *others = [pairs_of(reference, direction.target) for reference in segment.references]
        # Another reference is kept if it divides the source in the same way.
        sources = [source for source, _ in first]
        agreeing = [pairs for pairs in others if [source for source, _ in pairs] == sources]
        return [
            Segment(source, tuple(pairs[index][1] for pairs in [first, *agreeing]), direction)
            for index, source in enumerate(sources)
        ]

    def _template(self, segment: Segment) -> Template:
        if self.is_bare:
            return [Sentence(segment.source)]
        return self._preprocessor(segment.direction).template(segment.source)

    def _preprocessor(self, direction: Direction) -> Preprocessor:
        if direction not in self._preprocessors:
            family = self.policy.family
            free_tokens = self.policy.max_prompt_tokens - len(family.prompt_ids("", direction))
            # A translation can be longer than its source, and has the same number of positions.
            limit = max(min(free_tokens * 2 // 3, _MAX_TOKENS[self.unit]), _MIN_TOKENS)

            def fits(text: str) -> bool:
                return len(text.encode()) < limit or len(family.encode(text)) <= limit

            self._preprocessors[direction] = Preprocessor(
                direction.source, self.unit, self._protect, family.can_read, fits
            )
        return self._preprocessors[direction]

    def _drafts(
        self, inputs: dict[Sentence, Segment], hypotheses: dict[Sentence, Hypothesis]
    ) -> dict[Sentence, Draft]:
        to_align = {
            inputs[sentence]: hypothesis
            for sentence, hypothesis in hypotheses.items()
            if hypothesis.text and needs_alignment(sentence, hypothesis.text)
        }
        weights = source_attention(self.policy, list(to_align), list(to_align.values()))
        attention = dict(zip(to_align, weights, strict=True))
        drafts = {}
        for sentence, hypothesis in hypotheses.items():
            # An untranslated sentence is noticed, but one that is missing from a paragraph is not.
            text = hypothesis.text or ("" if self.is_bare else sentence.text)
            drafts[sentence] = Draft(text, attention.get(inputs[sentence]))
        return drafts

    def _token_offsets(self, hypotheses: list[Hypothesis], text: str) -> list[tuple[int, int]]:
        """The offsets in `text` of the hypotheses' tokens. Only the last end token is included."""
        joined = ""
        offsets: list[tuple[int, int]] = []
        for hypothesis in hypotheses:
            if offsets and offsets[-1][0] == offsets[-1][1]:
                offsets.pop()
            joined += " " if joined else ""
            shift = len(joined)
            decoded = self.policy.decode_with_offsets(hypothesis.ids)
            offsets += [(start + shift, end + shift) for start, end in decoded.offsets]
            joined += decoded.text
        return map_offsets(joined, text, offsets)
