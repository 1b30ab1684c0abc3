"""BLEU, computed by sacreBLEU."""

from sacrebleu.metrics import BLEU

from mtcore.core.languages import (
    HAN_SCRIPTS,
    UNSPACED_ALPHABETS,
    likely_script,
    primary_language,
)
from mtcore.metrics.lexical import LexicalMetric


class Bleu(LexicalMetric):
    name = "bleu"
    title = "BLEU"
    coarse_on_sentences = True

    @staticmethod
    def build_scorer(target: str, sentence_level: bool) -> BLEU:
        # Without effective order, a perfect sentence of fewer than four words scores 0.
        return BLEU(tokenize=_tokenizer_name(target), effective_order=sentence_level)


def _tokenizer_name(target: str) -> str:
    """sacreBLEU's own choice for Chinese, Japanese and Korean. Otherwise the script decides."""
    if name := BLEU._TOKENIZER_MAP.get(primary_language(target)):
        return str(name)
    script = likely_script(target)
    return "zh" if script in HAN_SCRIPTS else "char" if script in UNSPACED_ALPHABETS else "13a"
