"""A run that scores the translations of other systems."""

from mtcore.data.system_output import AlignedTranslations, align_translations
from mtcore.methods.score import ScoreSpec
from mtcore.reporting.events import Finished
from mtcore.reporting.reporter import Reporter
from mtcore.run.context import RunContext
from mtcore.run.evaluation import describe_damage, evaluate, load_test_sets, write_test_results


def execute(run: RunContext[ScoreSpec]) -> Finished:
    run.metrics.load_all(run.reporter)
    [test] = load_test_sets(run)
    sources, *systems = map(run.datasets.corpus, run.spec.data_uses())
    for name, system in zip(run.spec.systems, systems, strict=True):
        aligned = align_translations(sources, system)
        _report_extra_lines(run.reporter, name, aligned)
        test.systems[name] = evaluate(run, test, name, aligned.texts, aligned.unreferenced)
    noun = "system" if len(systems) == 1 else "systems"
    verdict = f"Scored {len(systems)} {noun} on {len(sources):,} segments."
    verdict = " ".join([verdict, *describe_damage([test], list(test.systems))])
    return write_test_results(run, [test], verdict=verdict)


def _report_extra_lines(reporter: Reporter, name: str, aligned: AlignedTranslations) -> None:
    if count := sum(map(len, aligned.unreferenced.values())):
        reporter.warn(
            f"“{name}” has text on {count:,} of the lines that have no reference. As in sacreBLEU, "
            "BLEU and TER count that text as wrong. To leave it out, remove the text."
        )
    if aligned.unscored_lines:
        reporter.warn(
            f"The test set's import skipped {aligned.unscored_lines:,} of the lines that “{name}” "
            "translates, so they are not scored."
        )
