"""A run with a translation model: score the base model, train it, and score the tuned model."""

from typing import Any

from transformers import set_seed

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.export.model_card import write_model_card
from mtcore.export.verify import check_saved_model, decode_expected_translations
from mtcore.methods.base import TrainingMethod
from mtcore.metrics import METRICS
from mtcore.pipelines.ancestors import Ancestors
from mtcore.pipelines.dry_run import dry_run
from mtcore.pipelines.preflight import (
    add_demonstrations,
    check_model,
    check_references,
)
from mtcore.pipelines.reward_probe import probe_rewards
from mtcore.policy.saving import save_policy, to_cpu_policy
from mtcore.reporting.events import Finished
from mtcore.reporting.results import HELD_OUT, HELD_OUT_LABEL, Result
from mtcore.run.context import RunContext
from mtcore.run.evaluation import (
    TestSet,
    describe_damage,
    load_test_sets,
    result_rows,
    write_test_results,
)
from mtcore.run.translation import translate_and_score
from mtcore.runtime.distributed import world
from mtcore.runtime.hardware import tf32
from mtcore.training.data import TrainingData
from mtcore.training.trainer import TrainingOutcome, train
from mtcore.training.vocabulary_extension import extend_vocabulary


def execute(run: RunContext[Any]) -> Finished | None:
    """Returns None in every process except the main one."""
    with tf32(run.spec.precision == "tf32"):
        set_seed(run.spec.seed)
        run.reporter.muted = bool(run.checkpoints.resume_from)
        ancestors = Ancestors(run)
        whole_tests = load_test_sets(run)
        tests = [
            test.without_rows(ancestors.left_out_rows(use))
            for use, test in zip(run.datasets.uses("test"), whole_tests, strict=True)
        ]
        with run.reporter.stage("Load the model"):
            check_model(run, tests)
        run.metrics.load_all(run.reporter)
        if isinstance(run.spec, TrainingMethod):
            data = _training_data(run, whole_tests, ancestors)
            return _train_and_evaluate(run, tests, data, ancestors)
        return _evaluate_only(run, tests, ancestors)


def _evaluate_only(
    run: RunContext[RunSpec], tests: list[TestSet], ancestors: Ancestors
) -> Finished | None:
    add_demonstrations(run, None)
    dry_run(run, tests)
    for test in tests:
        test.systems["base"] = translate_and_score(run, test, "base")
    if not world.detach():
        return None
    count = sum(len(test.segments) for test in tests)
    verdict = " ".join([f"Translated {count:,} segments.", *describe_damage(tests, ["base"])])
    return write_test_results(
        run, tests, verdict=ancestors.extend_verdict(verdict), prompt=run.policy.family.prompt
    )


def _training_data(
    run: RunContext[TrainingMethod], tests: list[TestSet], ancestors: Ancestors
) -> TrainingData:
    for use in run.datasets.uses("dev"):
        ancestors.left_out_rows(use)  # counts them; `TrainingData` leaves them out
    test_segments = [segment for test in tests for segment in test.segments]
    data = TrainingData(run, test_segments, ancestors.excluded)
    ancestors.warn_if_nothing_is_held_out(len(data.held_out))
    return data


def _train_and_evaluate(
    run: RunContext[TrainingMethod], tests: list[TestSet], data: TrainingData, ancestors: Ancestors
) -> Finished | None:
    spec = run.spec
    held_out = [segment for segment in data.held_out if segment.direction == spec.direction]
    if not tests and held_out:
        tests = [TestSet(HELD_OUT, HELD_OUT_LABEL, held_out)]

    extension = extend_vocabulary(run, data)
    check_references(run, data)
    add_demonstrations(run, data)
    probe_rewards(run, data)
    dry_run(run, tests, data)

    run.loader.use_extension(None)  # the baseline is the model as it came
    for test in tests:
        test.systems["base"] = translate_and_score(run, test, "base")
    if extension:
        run.loader.use_extension(extension)
        set_seed(spec.seed)  # loading it again starts a new LoRA adapter
    outcome = train(run, data, spec.fit)
    with run.reporter.stage("Save the model"):
        if world.is_main_process:
            save_policy(run.policy, run.loader.files, spec, run.folder.model)
            ancestors.save_with(data.source_record())
    for test in tests:
        test.systems["tuned"] = (
            translate_and_score(run, test, "tuned") if outcome.kept_step else test.systems["base"]
        )
    if not world.detach():
        return None

    verdict = ancestors.extend_verdict(_verdict(run, outcome, tests))
    write_model_card(run, [result for test in tests for result in result_rows(run, test)], verdict)
    finished = write_test_results(
        run,
        tests,
        verdict=verdict,
        prompt=run.policy.family.prompt,
        kept_step=outcome.kept_step,
        stop_reason=outcome.stop_reason,
        dev_left_out=ancestors.dev_left_out,
        export_error=_verify_saved_model(run, data),
    )
    run.checkpoints.clear()
    return finished


def _verify_saved_model(run: RunContext[TrainingMethod], data: TrainingData) -> str | None:
    """Returns the error, if there is one. The run still succeeds, with its scores and weights."""
    try:
        with run.reporter.stage("Check the saved model"):
            direction = run.spec.direction
            segments = [segment for segment in data.peek(100) if segment.direction == direction]
            expected = decode_expected_translations(
                to_cpu_policy(run.policy, run.loader.files, run.spec), segments
            )
            run.loader.unload()  # frees memory for loading the saved model
            check_saved_model(run, expected)
    except InputError as error:
        run.reporter.warn(f"The model cannot be exported: {error}")
        return str(error)
    return None


def _verdict(run: RunContext[RunSpec], outcome: TrainingOutcome, tests: list[TestSet]) -> str:
    sentences = [outcome.verdict]
    if outcome.kept_step:
        for test in tests:
            if changes := _describe_changes(result_rows(run, test)):
                sentences.append(f"On {test.label}, {changes}.")
    return " ".join([*sentences, *describe_damage(tests, ["tuned"])])


def _describe_changes(results: list[Result]) -> str:
    base = {result.metric: result.score for result in results if result.system == "base"}
    phrases = []
    for tuned in (result for result in results if result.system == "tuned"):
        metric = METRICS[tuned.metric]
        before, after = metric.display(base[tuned.metric]), metric.display(tuned.score)
        if before == after:
            change = "stayed at"
        elif metric.gain(base[tuned.metric], tuned.score) > 0:
            change = f"improved from {before} to"
        else:
            change = f"worsened from {before} to"
        phrases.append(f"{tuned.title_with_annotator(metric.title)} {change} {after}")
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
