"""Scores stored translations again on some of a test set's rows, without loading a model."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from mtcore.analysis.system_stats import Profile, build_profile
from mtcore.core.segments import Segment
from mtcore.metrics import METRICS
from mtcore.metrics.base import CorpusScore
from mtcore.metrics.lexical import LexicalMetric
from mtcore.reporting.results import Output, Result


class Rescored(BaseModel):
    results: dict[str, Result]  # by metric
    profile: Profile


def rescore(
    results: Mapping[str, Result], segments: Sequence[Segment], outputs: Sequence[Output]
) -> Rescored:
    """One system's `results` and its profile, for only these segments."""
    texts = [output.text for output in outputs]
    scores = {}
    for name, result in results.items():
        metric_class = METRICS[name]
        if issubclass(metric_class, LexicalMetric):  # its score is not the mean over sentences
            scores[name] = metric_class().score_corpus(segments, texts)
        else:
            sentences = [output.scores[name] for output in outputs]
            scores[name] = CorpusScore.from_mean(sentences, result.metric_signature)
    return Rescored(
        results={
            name: _with_score(results[name], score, len(segments)) for name, score in scores.items()
        },
        profile=build_profile(segments, texts, scores, [output.annotation for output in outputs]),
    )


def _with_score(result: Result, score: CorpusScore, segment_count: int) -> Result:
    signature = score.signature + result.signature.removeprefix(result.metric_signature)
    return result.model_copy(
        update={"score": score.score, "signature": signature, "segments": segment_count}
    )
