"""The model card: where a model came from, what it scores, and the licences that bear on it."""

from collections.abc import Sequence

from huggingface_hub import ModelCardData
from tabulate import tabulate

from mtcore.config.base import RunSpec
from mtcore.core.languages import primary
from mtcore.export.lineage import LINEAGE_FILE, Base, Lineage, Training
from mtcore.metrics import METRICS
from mtcore.reporting.results import Result
from mtcore.run.context import RunContext
from mtcore.runtime.hub import describe_licence


def write_card(run: RunContext[RunSpec], results: Sequence[Result], verdict: str) -> None:
    spec, folder, lineage = run.spec, run.folder.model, _lineage(run)
    lineage.write(folder)
    base = lineage.base
    languages = {primary(code) for use in spec.data_uses() for code in use.direction}
    data = ModelCardData(
        language=sorted(languages), license=base.licence, pipeline_tag="translation"
    )
    steps = [
        f"{number}. {step.title}, on data with SHA-256 "
        + ", ".join(digest[:12] for digest in step.data)
        + "".join(f", guided by {title}" for title in step.rewards)
        for number, step in enumerate(lineage.runs, 2)
    ]
    tests = list(dict.fromkeys(str(result.test) for result in results))
    scores = [
        [
            f"{tests.index(str(row.test)) + 1} "
            f"({row.source_lang} → {row.target_lang}, {row.segments:,} segments)",
            row.system,
            row.titled(METRICS[row.metric].title) + " (trained on)" * row.trained_on,
            METRICS[row.metric].display(row.score),
            row.signature.replace("|", "\\|"),
        ]
        for row in results
    ]
    prompt = run.policy.family.render("{source}", spec.direction)
    sections = [
        f"---\n{data.to_yaml()}\n---",
        f"# {base.name}, tuned for {spec.source_lang} → {spec.target_lang}",
        verdict,
        "## Lineage",
        "\n".join([f"1. `{base.name}`, revision `{base.revision}`", *steps]),
        f"`{LINEAGE_FILE}` has each run's options.",
        "## Scores",
        tabulate(
            scores,
            ["Test set", "System", "Metric", "Score", "Signature"],
            "github",
            disable_numparse=True,
        ),
        "## Licences",
        "\n".join(
            f"- {name}: {describe_licence(licence)}" for name, licence in lineage.licences.items()
        ),
        "The training data's own terms apply too.",
        "## Prompt",
        "\n".join(f"    {line}" for line in prompt.splitlines()),
    ]
    (folder / "README.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _lineage(run: RunContext[RunSpec]) -> Lineage:
    """The starting model's, with this run added. Paths are left out, since the card travels."""
    spec, pin = run.spec, run.pins.models[run.spec.model]
    name = f"{pin.public_name} on {pin.base.public_name}" if pin.base else pin.public_name
    start = Base(name=name, revision=pin.weights_revision, licence=pin.licence)
    lineage = Lineage.read(run.loader.files.adapter or run.loader.files.folder) or Lineage(
        base=start
    )
    named = {"model", "train", "dev", "test", "other_pairs", "metric_options"}
    lineage.runs.append(
        Training(
            title=spec.title,
            data=run.datasets.training_digests,
            rewards={METRICS[name].title: METRICS[name].licence for name in spec.trained_on()},
            options=spec.model_dump(mode="json", exclude=named),
        )
    )
    return lineage
