from typing import Any

from sacrebleu.metrics import BLEU

from mtcore.metrics.lexical import LexicalMetric


class Bleu(LexicalMetric):
    name = "bleu"
    title = "BLEU"

    @staticmethod
    def scorer(target: str, sentence: bool) -> Any:
        # Without effective order, a perfect sentence of under four words scores 0.
        return BLEU(trg_lang=target, effective_order=sentence)
