"""Translating a test set, for the base model and the tuned one alike."""

from mtcore.evaluation import SystemOutput, TestSet, evaluate
from mtcore.mbr import sample_and_rank
from mtcore.run import Run
from mtcore.segments import Hypothesis, Segment


def translate_and_score(run: Run, test: TestSet, system: str) -> SystemOutput:
    label, decode = f"{test.label} ({system})", run.spec.decode
    if decode.strategy == "mbr":
        hypotheses = [
            ranking[0].hypothesis for ranking in sample_and_rank(run, test.segments, decode, label)
        ]
        utility = "+".join(f"{weight:g}*{name}" for name, weight in decode.utility_weights.items())
        sampling = (
            f"t={decode.temperature:g},e={decode.epsilon:g}" + ",aggregated" * decode.aggregate
        )
        how = f"mbr{decode.samples}({utility.removeprefix('1*')},{sampling})"
    else:
        hypotheses = _search(run, test.segments, decode.width, label)
        how = f"beam{decode.width}" if decode.width > 1 else "greedy"
    if cut := sum(not hypothesis.finished for hypothesis in hypotheses):
        run.reporter.warn(
            f"{cut} of {len(hypotheses)} translations of {label} were cut off at the length limit."
        )
    output = evaluate(run, test, system, [hypothesis.text for hypothesis in hypotheses])
    output.decoding = f"decode:{how}|engine:{run.policy.engine}"
    output.tokens = [run.policy.spell(hypothesis.ids).ranges for hypothesis in hypotheses]
    output.cut_off = {
        index for index, hypothesis in enumerate(hypotheses) if not hypothesis.finished
    }
    return output


def _search(run: Run, segments: list[Segment], beams: int, label: str) -> list[Hypothesis]:
    sources = [Segment(segment.source, (), segment.direction) for segment in segments]
    distinct = list(dict.fromkeys(sources))
    found = run.stage(
        f"Translate {label}",
        distinct,
        ["search", run.policy_key(), beams],
        Hypothesis,
        lambda part, _, advance: run.policy.search(part, beams, advance),
    )
    by_source = dict(zip(distinct, found, strict=True))
    return [by_source[source] for source in sources]
