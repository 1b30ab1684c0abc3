"""Translates a test set with the run's current model, and scores the translations."""

from mtcore.config.base import RunSpec
from mtcore.config.decoding import DecodeOptions
from mtcore.core.segments import Hypothesis, Segment, Translation
from mtcore.run.context import RunContext
from mtcore.run.evaluation import SystemOutput, TestSet, evaluate
from mtcore.run.mbr import sample_and_rank
from mtcore.run.policy_cache import cached_map


def translate_segments(
    run: RunContext[RunSpec], segments: list[Segment], label: str
) -> list[Translation]:
    """Decodes as the spec says. `label` names the segments in the progress display."""
    options = run.spec.decode

    def decode(sentences: list[Segment]) -> list[Hypothesis]:
        if options.strategy == "mbr":
            rankings = sample_and_rank(run, sentences, label, options)
            return [ranking[0].hypothesis for ranking in rankings]
        return cached_map(
            run,
            f"Translate {label}",
            sentences,
            ["search", run.loader.cache_key(), options.num_beams],
            Hypothesis,
            lambda chunk, _, advance: run.policy.search(chunk, options.num_beams, advance),
        )

    return run.translator.translate(segments, decode)


def translate_and_score(run: RunContext[RunSpec], test: TestSet, system: str) -> SystemOutput:
    label = f"{test.label} ({system})"
    translations = translate_segments(run, test.segments, label)
    truncated = {row for row, translation in enumerate(translations) if not translation.finished}
    if truncated:
        run.reporter.warn(
            f"{len(truncated)} of {len(translations)} translations of {label} were cut off at the "
            "length limit."
        )
    output = evaluate(run, test, system, [translation.text for translation in translations])
    output.decoding_signature = (
        f"decode:{_describe(run.spec.decode)}|text:{run.translator.signature}"
        f"|engine:{run.policy.engine}"
    )
    output.token_offsets = [translation.token_offsets for translation in translations]
    output.truncated_rows = truncated
    return output


def _describe(options: DecodeOptions) -> str:
    """The decoding strategy as it appears in a score's signature."""
    if options.strategy != "mbr":
        return f"beam{options.num_beams}" if options.num_beams > 1 else "greedy"
    utility = "+".join(f"{weight:g}*{name}" for name, weight in options.utility_weights.items())
    settings = [utility.removeprefix("1*"), f"t={options.temperature:g}", f"e={options.epsilon:g}"]
    if options.aggregate:
        settings.append("aggregated")
    return f"mbr{options.samples}({','.join(settings)})"
