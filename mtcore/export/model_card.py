"""Writes the model card, which gives a tuned model's history, scores and licences."""

from collections.abc import Sequence

from huggingface_hub import ModelCardData
from tabulate import tabulate

from mtcore.config.base import RunSpec
from mtcore.core.languages import primary_language
from mtcore.core.markdown import escape_markdown
from mtcore.data.source_record import SOURCE_RECORD_NOTE
from mtcore.export.lineage import LINEAGE_FILE, Lineage, OriginalModel, TrainingRun
from mtcore.export.usage import usage_blocks
from mtcore.metrics import METRICS
from mtcore.reporting.results import Result
from mtcore.run.context import RunContext
from mtcore.runtime.hub import describe_licence

# These options are left out of the lineage. They can hold local paths, and a model may be shared.
_OPTIONS_WITH_PATHS = {
    "model",
    "train",
    "more_train",
    "dev",
    "test",
    "other_pairs",
    "metric_options",
}


def write_model_card(run: RunContext[RunSpec], results: Sequence[Result], verdict: str) -> None:
    """Writes README.md and the lineage file into the tuned model's folder."""
    spec = run.spec
    lineage = _extended_lineage(run)
    lineage.write(run.folder.model)
    languages = {primary_language(code) for use in spec.data_uses() for code in use.direction}
    metadata = ModelCardData(
        language=sorted(languages), license=lineage.base.licence, pipeline_tag="translation"
    )
    blocks = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {lineage.base.name}, tuned for {spec.source_lang} → {spec.target_lang}",
        escape_markdown(verdict),
        "## Lineage",
        _lineage_list(lineage),
        f"`{LINEAGE_FILE}` has each run's options. {SOURCE_RECORD_NOTE}",
        "## Scores",
        _score_table(run, results),
        *usage_blocks(run),
        "## Licences",
        "\n".join(
            f"- {name}: {describe_licence(licence)}" for name, licence in lineage.licences.items()
        ),
        "The training data's own terms apply too.",
    ]
    (run.folder.model / "README.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _lineage_list(lineage: Lineage) -> str:
    lines = [f"1. `{lineage.base.name}`, revision `{lineage.base.revision}`"]
    for number, training_run in enumerate(lineage.runs, 2):
        digests = ", ".join(digest[:12] for digest in training_run.data)
        rewards = "".join(f", guided by {title}" for title in training_run.rewards)
        lines.append(f"{number}. {training_run.title}, on data with SHA-256 {digests}{rewards}")
    return "\n".join(lines)


def _score_table(run: RunContext[RunSpec], results: Sequence[Result]) -> str:
    rows = []
    for result in results:
        metric = METRICS[result.metric]
        label = escape_markdown(run.datasets.label_of_result(result))
        direction = f"{result.source_lang} → {result.target_lang}"
        title = result.title_with_annotator(metric.title)
        rows.append(
            [
                f"{label} ({direction}, {result.segments:,} segments)",
                result.system,
                f"{title} (trained on)" if result.trained_on else title,
                metric.display(result.score),
                result.signature.replace("|", "\\|"),
            ]
        )
    headers = ["Test set", "System", "Metric", "Score", "Signature"]
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


def _extended_lineage(run: RunContext[RunSpec]) -> Lineage:
    """The lineage of the model that the run started from, with this run added."""
    spec = run.spec
    files = run.loader.files
    lineage = Lineage.read(files.adapter or files.folder)
    if lineage is None:
        pin = run.pins.models[spec.model]
        name = f"{pin.public_name} on {pin.base.public_name}" if pin.base else pin.public_name
        base = OriginalModel(name=name, revision=pin.weights_revision, licence=pin.licence)
        lineage = Lineage(base=base)
    lineage.runs.append(
        TrainingRun(
            title=spec.title,
            data=run.datasets.training_digests,
            weights=[use.weight for use in run.datasets.uses("train")],
            rewards={METRICS[name].title: METRICS[name].licence for name in spec.trained_on()},
            options=spec.model_dump(mode="json", exclude=_OPTIONS_WITH_PATHS),
        )
    )
    return lineage
