"""Lists of test models, and short constructors for segments and hypotheses."""

from mtcore.core.languages import Direction
from mtcore.core.segments import Hypothesis, Segment

FAMILIES = ["t5", "marian", "nllb", "m2m100", "mbart50", "mbart25", "gemma", "bloom", "gpt2"]
FAMILIES += ["flan", "madlad", "marian_separate", "translategemma", "gemma4", "qwen3_5"]
REAL_VOCABULARIES = ["t5_vocabulary", "xlmr_mbart50", "labse_bart", "smollm2", "gpt2_qwen3"]
T5_SMALL = "google-t5/t5-small"


def segment(source="", *references, target="de"):
    return Segment(source, references, Direction("en", target))


def hypothesis(text, finished=True):
    return Hypothesis((*text.encode(), 1), text, finished)


def marked_spans(text, annotation):
    return [(text[span.start : span.end], span.severity) for span in annotation.spans]
