"""A run that scores the translations of other systems."""

from mtcore.methods.score import ScoreSpec, aligned_translations
from mtcore.reporting.events import Finished
from mtcore.run.context import RunContext
from mtcore.run.evaluation import evaluate, load_test_sets, write_test_results


def execute(run: RunContext[ScoreSpec]) -> Finished:
    run.metrics.load_all(run.reporter)
    [test] = load_test_sets(run)
    sources, *systems = map(run.datasets.corpus, run.spec.data_uses())
    for name, system in zip(run.spec.systems, systems, strict=True):
        test.systems[name] = evaluate(run, test, name, aligned_translations(sources, system))
    noun = "system" if len(systems) == 1 else "systems"
    verdict = f"Scored {len(systems)} {noun} on {len(sources):,} segments."
    return write_test_results(run, [test], verdict=verdict)
