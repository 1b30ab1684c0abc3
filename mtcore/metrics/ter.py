"""TER, the translation edit rate, computed by sacreBLEU."""

from sacrebleu.metrics import TER

from mtcore.metrics.lexical import LexicalMetric


class Ter(LexicalMetric):
    name = "ter"
    title = "TER"
    higher_is_better = False

    @staticmethod
    def build_scorer(target: str, sentence_level: bool) -> TER:
        # Without these options a Chinese or Japanese sentence counts as one word, so any
        # difference would make all of it wrong.
        is_unspaced = target in ("zh", "ja")
        return TER(normalized=is_unspaced, asian_support=is_unspaced)
