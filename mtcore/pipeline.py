"""One whole run: load, score the base model, train, score the tuned one, write it all down."""

from transformers import set_seed

from mtcore.errors import InputError
from mtcore.evaluation import TestSet, finish, results_of, test_sets
from mtcore.events import Finished
from mtcore.group import group
from mtcore.hardware import tf32
from mtcore.metrics import METRICS
from mtcore.policy.saving import move_to_host, save_policy
from mtcore.preflight import check_model, check_references, give_demonstrations
from mtcore.results import HELD_OUT, Result
from mtcore.run import Run
from mtcore.shipping.card import write_card
from mtcore.shipping.export import check_saved_model, expectations
from mtcore.spec import TrainingSpec
from mtcore.training.data import TrainingData
from mtcore.training.probe import probe_rewards
from mtcore.training.trainer import Outcome, Trainer
from mtcore.translation import translate_and_score
from mtcore.trial import try_route


def execute(run: Run) -> Finished | None:
    """None in every process but the first."""
    with tf32(run.spec.precision == "tf32"):
        return _execute(run)


def _execute(run: Run) -> Finished | None:
    set_seed(run.spec.seed)
    run.reporter.muted = bool(run.checkpoints.start)
    tests = test_sets(run)
    with run.reporter.stage("Load the model"):
        check_model(run, tests)
    run.load_metrics()
    if isinstance(run.spec, TrainingSpec):
        return _train(run, run.spec, tests)
    give_demonstrations(run, None)
    try_route(run, tests)
    for test in tests:
        test.systems["base"] = translate_and_score(run, test, "base")
    if not group.leave():
        return None
    verdict = f"Translated {sum(len(test.segments) for test in tests):,} segments."
    return finish(run, tests, verdict=verdict, prompt=run.policy.family.prompt)


def _train(run: Run, spec: TrainingSpec, tests: list[TestSet]) -> Finished | None:
    data = TrainingData(run, spec, [segment for test in tests for segment in test.segments])
    check_references(run, data)
    give_demonstrations(run, data)
    probe_rewards(run, spec, data)
    held_out = [segment for segment in data.held_out if segment.direction == spec.direction]
    if not tests and held_out:
        tests = [TestSet(HELD_OUT, "the held-out slice", held_out)]
    try_route(run, tests, data)
    give_demonstrations(run, data)  # the base model may have been loaded anew
    for test in tests:
        test.systems["base"] = translate_and_score(run, test, "base")

    outcome = Trainer(run, spec, data).train()
    give_demonstrations(run, data)  # the base model may have been loaded anew
    with run.reporter.stage("Save the model"):
        if group.is_first:
            save_policy(run.policy, run.model_files, spec, run.folder.model)
    for test in tests:
        changed = outcome.kept_step > 0
        test.systems["tuned"] = (
            translate_and_score(run, test, "tuned") if changed else test.systems["base"]
        )
    if not group.leave():
        return None

    verdict, prompt = _verdict(run, outcome, tests), run.policy.family.prompt
    write_card(run, [result for test in tests for result in results_of(run, test)], verdict)
    finished = finish(
        run,
        tests,
        verdict=verdict,
        prompt=prompt,
        kept_step=outcome.kept_step,
        stop_reason=outcome.stop_reason,
        export_error=_export_error(run, spec, data),
    )
    run.checkpoints.clear()
    return finished


def _export_error(run: Run, spec: TrainingSpec, data: TrainingData) -> str | None:
    """A faulty export fails alone: the run's scores, and its weights on disk, still stand."""
    try:
        with run.reporter.stage("Check the saved model"):
            segments = [one for one in data.peek(100) if one.direction == run.spec.direction]
            expected = expectations(move_to_host(run.policy, run.model_files, spec), segments)
            run.restore_base()  # frees the memory for the saved copy
            check_saved_model(run, expected)
    except InputError as error:
        run.reporter.warn(f"The model cannot be exported: {error}")
        return str(error)
    return None


def _verdict(run: Run, outcome: Outcome, tests: list[TestSet]) -> str:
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
        better = metric.gain(base[tuned.metric], tuned.score) > 0
        change = f"{'improved' if better else 'worsened'} from {before} to"
        phrases.append(
            f"{tuned.titled(metric.title)} {'stayed at' if before == after else change} {after}"
        )
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
