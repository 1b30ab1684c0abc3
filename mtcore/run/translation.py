"""Translates a test set with the run's current model, and scores the translations."""

from mtcore.config.base import RunSpec
from mtcore.config.decoding import DecodeOptions
from mtcore.core.segments import Hypothesis, Segment
from mtcore.run.context import RunContext
from mtcore.run.evaluation import SystemOutput, TestSet, evaluate
from mtcore.run.mbr import sample_and_rank
from mtcore.run.policy_cache import cached_map


def translate_and_score(run: RunContext[RunSpec], test: TestSet, system: str) -> SystemOutput:
    label = f"{test.label} ({system})"
    options = run.spec.decode
    if options.strategy == "mbr":
        rankings = sample_and_rank(run, test.segments, label, options)
        hypotheses = [ranking[0].hypothesis for ranking in rankings]
    else:
        hypotheses = _beam_search(run, test.segments, label, options.num_beams)
    truncated = {row for row, hypothesis in enumerate(hypotheses) if not hypothesis.finished}
    if truncated:
        run.reporter.warn(
            f"{len(truncated)} of {len(hypotheses)} translations of {label} were cut off at the "
            "length limit."
        )
    output = evaluate(run, test, system, [hypothesis.text for hypothesis in hypotheses])
    output.decoding_signature = f"decode:{_describe(options)}|engine:{run.policy.engine}"
    output.token_offsets = [
        run.policy.decode_with_offsets(hypothesis.ids).offsets for hypothesis in hypotheses
    ]
    output.truncated_rows = truncated
    return output


def _beam_search(
    run: RunContext[RunSpec], segments: list[Segment], label: str, num_beams: int
) -> list[Hypothesis]:
    sources = [segment.without_references() for segment in segments]
    distinct = list(dict.fromkeys(sources))
    hypotheses = cached_map(
        run,
        f"Translate {label}",
        distinct,
        ["search", run.loader.cache_key(), num_beams],
        Hypothesis,
        lambda chunk, _, advance: run.policy.search(chunk, num_beams, advance),
    )
    by_source = dict(zip(distinct, hypotheses, strict=True))
    return [by_source[source] for source in sources]


def _describe(options: DecodeOptions) -> str:
    """The decoding strategy as it appears in a score's signature."""
    if options.strategy != "mbr":
        return f"beam{options.num_beams}" if options.num_beams > 1 else "greedy"
    utility = "+".join(f"{weight:g}*{name}" for name, weight in options.utility_weights.items())
    settings = [utility.removeprefix("1*"), f"t={options.temperature:g}", f"e={options.epsilon:g}"]
    if options.aggregate:
        settings.append("aggregated")
    return f"mbr{options.samples}({','.join(settings)})"
