"""Writes the results, the summary and the model card of an annotator run."""

from collections.abc import Sequence
from typing import Any

from huggingface_hub import ModelCardData
from tabulate import tabulate

from mtcore.annotator.evaluation import AnnotatorEvaluation
from mtcore.config.base import Spec
from mtcore.core.languages import primary_language
from mtcore.core.markdown import escape_markdown
from mtcore.data.source_record import SOURCE_RECORD_NOTE
from mtcore.metrics.annotator import AnnotatorMetadata
from mtcore.reporting.events import Finished
from mtcore.reporting.results import Summary
from mtcore.run.context import RunContext
from mtcore.run.evaluation import write_results
from mtcore.runtime.hub import describe_licence


def write_report(
    run: RunContext[Spec],
    metadata: AnnotatorMetadata,
    evaluations: Sequence[AnnotatorEvaluation],
    **summary_fields: Any,
) -> Finished:
    for index, evaluation in enumerate(evaluations):
        with run.folder.translations(index).open("w", encoding="utf-8") as file:
            file.writelines(f"{row.model_dump_json()}\n" for row in evaluation.segment_outputs)
    summary = Summary(tests=[evaluation.summary for evaluation in evaluations], **summary_fields)
    _write_model_card(run, metadata, evaluations, summary.verdict)
    results = [result for evaluation in evaluations for result in evaluation.results]
    return write_results(run, summary, results)


def describe_outcome(
    evaluations: Sequence[AnnotatorEvaluation], kept_step: int, stop_reason: str | None
) -> str:
    sentences = [f"Training stopped early: {stop_reason}."] if stop_reason else []
    sentences.append(f"Kept step {kept_step}.")
    for evaluation in evaluations:
        f1 = {row.system: row.score for row in evaluation.results if row.metric == "span_f1"}
        measure = "span F1 for synthetic errors" if evaluation.summary.caught else "span F1"
        sentences.append(
            f"On {evaluation.label}, {measure} is {f1['tuned']:.3f}; marking everything would give "
            f"{f1['mark_all']:.3f}."
        )
    if not evaluations:
        sentences.append("The model was not evaluated: there is too little data to hold any out.")
    return " ".join(sentences)


def _write_model_card(
    run: RunContext[Spec],
    metadata: AnnotatorMetadata,
    evaluations: Sequence[AnnotatorEvaluation],
    verdict: str,
) -> None:
    languages = sorted(
        {primary_language(metadata.source_lang), primary_language(metadata.target_lang)}
    )
    digests = ", ".join(digest[:12] for digest in run.datasets.training_digests)
    score_rows = [
        [escape_markdown(evaluation.label), result.system, result.metric, f"{result.score:.3f}"]
        for evaluation in evaluations
        for result in evaluation.results
    ]
    if metadata.reads_references:
        usage = "It reads the source and the translation, and a reference if you give one."
    else:
        usage = "It reads the source and the translation. Do not give it a reference."
    sections = [
        f"---\n{ModelCardData(language=languages, license=metadata.licence).to_yaml()}\n---",
        f"# {metadata.name}",
        f"This model marks errors in {metadata.source_lang} → {metadata.target_lang} translations. "
        f"It is `{metadata.encoder}`, trained on data with SHA-256 {digests}. "
        "It has xCOMET's format, but is not xCOMET.",
        escape_markdown(verdict),
        tabulate(
            score_rows, ["Test set", "System", "Measure", "Score"], "github", disable_numparse=True
        ),
        f'Load it with `comet.load_from_checkpoint("checkpoints/model.ckpt")`. {usage}',
        f"The encoder's licence is {describe_licence(metadata.licence or 'not stated')}. "
        "The terms of the training data also apply.",
        SOURCE_RECORD_NOTE,
    ]
    (run.folder.model / "README.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
