from typing import Any

from sacrebleu.metrics import TER

from mtcore.metrics.lexical import LexicalMetric


class Ter(LexicalMetric):
    name = "ter"
    title = "TER"
    higher_is_better = False

    @staticmethod
    def scorer(target: str, sentence: bool) -> Any:
        # Left unsplit, a Chinese or Japanese sentence is one word, and all but wrong.
        unspaced = target in ("zh", "ja")
        return TER(normalized=unspaced, asian_support=unspaced)
