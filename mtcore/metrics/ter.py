"""TER, the translation edit rate, as sacreBLEU computes it."""

from statistics import fmean
from typing import Any

from sacrebleu.metrics import TER

from mtcore.core.languages import HAN_SCRIPTS, UNSPACED_ALPHABETS, likely_script
from mtcore.metrics.lexical import LexicalMetric
from mtcore.metrics.ter_edits import count_edits

_LONG_SEGMENT_WORDS = 50


class Ter(LexicalMetric):
    name = "ter"
    title = "TER"
    higher_is_better = False

    @staticmethod
    def build_scorer(target: str, sentence_level: bool) -> TER:
        # By default a sentence without spaces counts as one word, so any difference would make all
        # of it wrong.
        script = likely_script(target)
        if script in UNSPACED_ALPHABETS:
            return _CharacterScorer()
        return _Scorer(normalized=script in HAN_SCRIPTS, asian_support=script in HAN_SCRIPTS)


class _Scorer(TER):
    """Gives sacreBLEU's statistics, and is much faster for a long segment."""

    def _compute_segment_statistics(
        self, hypothesis: str, ref_kwargs: dict[str, Any]
    ) -> list[float]:
        words, references = hypothesis.split(), ref_kwargs["ref_words"]
        lengths = list(map(len, [words, *references]))
        if max(lengths) <= _LONG_SEGMENT_WORDS or not min(lengths):
            return super()._compute_segment_statistics(hypothesis, ref_kwargs)
        return [min(count_edits(words, reference) for reference in references), fmean(lengths[1:])]


class _CharacterScorer(_Scorer):
    def __init__(self) -> None:
        super().__init__()
        self.tokenizer_signature = "char"

    def _preprocess_segment(self, sent: str) -> str:
        return " ".join(super()._preprocess_segment(sent))
