"""One whole run: load, score the base model, train, score the tuned one, write it all down."""

from pydantic_core import to_json
from transformers import set_seed

from mtcore.evaluation import TestSet, evaluate, results_of, write_comparisons
from mtcore.events import Finished
from mtcore.metrics import METRICS
from mtcore.metrics.neural import NeuralMetric
from mtcore.policy.loading import save_policy
from mtcore.preflight import check_model, check_references, give_demonstrations
from mtcore.results import HELD_OUT, Result, Summary
from mtcore.run import Run
from mtcore.spec import TrainingSpec
from mtcore.training.data import TrainingData
from mtcore.training.trainer import Outcome, Trainer


def execute(run: Run) -> Finished:
    spec, folder = run.spec, run.folder
    set_seed(spec.seed)
    folder.root.mkdir(parents=True, exist_ok=True)
    uses = [use for use in spec.data_uses() if use.role == "test"]
    tests = [
        TestSet(
            use.data, f"test set {number}" if len(uses) > 1 else "the test set", run.segments(use)
        )
        for number, use in enumerate(uses, 1)
    ]
    with run.reporter.stage("Load the model"):
        check_model(run, tests)
    for metric in map(run.metric, spec.metric_names()):
        if isinstance(metric, NeuralMetric):
            with run.reporter.stage(f"Load {metric.title}"):
                metric.model  # noqa: B018 - a metric that cannot load must fail before any training

    data = outcome = None
    if isinstance(spec, TrainingSpec):
        data = TrainingData(run, spec, [segment for test in tests for segment in test.segments])
        check_references(run, data)
        held_out = [segment for segment in data.held_out if segment.direction == spec.direction]
        if not tests and held_out:
            tests = [TestSet(HELD_OUT, "the held-out slice", held_out)]
    give_demonstrations(run, data)
    for test in tests:
        test.systems["base"] = evaluate(run, test, "base")

    if isinstance(spec, TrainingSpec) and data is not None:
        outcome = Trainer(run, spec, data).train()
        give_demonstrations(run, data)  # the base model may have been loaded anew
        with run.reporter.stage("Save the model"):
            save_policy(run.policy, run.model_folder, spec, folder.model)
        for test in tests:
            changed = outcome.kept_step > 0
            test.systems["tuned"] = (
                evaluate(run, test, "tuned") if changed else test.systems["base"]
            )

    results = [result for test in tests for result in results_of(run, test)]
    summary = Summary(
        verdict=_verdict(outcome, tests, run),
        kept_step=outcome.kept_step if outcome else None,
        stop_reason=outcome.stop_reason if outcome else None,
        prompt=run.policy.family.prompt,
        tests=[write_comparisons(run, test, folder.comparisons(i)) for i, test in enumerate(tests)],
    )
    folder.summary.write_bytes(to_json(summary, indent=2))
    folder.results.write_bytes(to_json(results, indent=2))
    return Finished(summary=summary, results=results)


def _verdict(outcome: Outcome | None, tests: list[TestSet], run: Run) -> str:
    if outcome is None:
        return f"Translated {sum(len(test.segments) for test in tests):,} segments."
    sentences = [outcome.verdict]
    if outcome.kept_step:
        for test in tests:
            if changes := _changes(results_of(run, test)):
                sentences.append(f"On {test.label}, {changes}.")
    return " ".join(sentences)


def _changes(results: list[Result]) -> str:
    base = {result.metric: result.score for result in results if result.system == "base"}
    phrases = []
    for tuned in (result for result in results if result.system == "tuned"):
        metric = METRICS[tuned.metric]
        before, after = metric.display(base[tuned.metric]), metric.display(tuned.score)
        better = (tuned.score > base[tuned.metric]) == tuned.higher_is_better
        change = f"{'improved' if better else 'worsened'} from {before} to"
        phrases.append(f"{metric.title} {'stayed at' if before == after else change} {after}")
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
