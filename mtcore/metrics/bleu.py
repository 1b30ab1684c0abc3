"""BLEU, computed by sacreBLEU."""

from sacrebleu.metrics import BLEU

from mtcore.metrics.lexical import LexicalMetric


class Bleu(LexicalMetric):
    name = "bleu"
    title = "BLEU"
    coarse_on_sentences = True

    @staticmethod
    def build_scorer(target: str, sentence_level: bool) -> BLEU:
        # Without effective order, a perfect sentence of fewer than four words scores 0.
        return BLEU(trg_lang=target, effective_order=sentence_level)
