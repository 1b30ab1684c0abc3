"""The model card: where a model came from, what it scores, and the licences that bear on it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData
from tabulate import tabulate

from mtcore.hub import describe_licence
from mtcore.languages import primary
from mtcore.metrics import METRICS
from mtcore.results import LINEAGE_FILE, Result
from mtcore.run import Run


def write_card(run: Run, results: Sequence[Result], verdict: str) -> None:
    spec, folder, pin = run.spec, run.folder.model, run.pins.models[run.spec.model]
    earlier = run.model_folder / LINEAGE_FILE
    start = {
        "name": Path(pin.name).name if pin.folder else pin.name,
        "revision": pin.revision,
        "licence": pin.licence,
    }
    lineage: Any = (
        json.loads(earlier.read_bytes()) if earlier.exists() else {"base": start, "runs": []}
    )
    training = [
        run.pins.corpora[use.field].digest for use in spec.data_uses() if use.role == "train"
    ]
    # Paths are left out, since the card travels.
    options = spec.model_dump(
        mode="json", exclude={"model", "train", "dev", "test", "other_pairs", "metric_options"}
    )
    rewards = {METRICS[name].title: METRICS[name].licence for name in spec.trained_on()}
    lineage["runs"].append(
        {"title": spec.title, "data": training, "rewards": rewards, "options": options}
    )
    (folder / LINEAGE_FILE).write_text(json.dumps(lineage, indent=2))

    base = lineage["base"]
    languages = {primary(code) for use in spec.data_uses() for code in use.direction}
    data = ModelCardData(
        language=sorted(languages), license=base["licence"], pipeline_tag="translation"
    )
    steps = [
        f"{number}. {step['title']}, on data with SHA-256 "
        + ", ".join(digest[:12] for digest in step["data"])
        + "".join(f", guided by {title}" for title in step["rewards"])
        for number, step in enumerate(lineage["runs"], 2)
    ]
    licences = {base["name"]: base["licence"] or "not stated"}
    for step in lineage["runs"]:
        licences |= step["rewards"]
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
    sections = [
        f"---\n{data.to_yaml()}\n---",
        f"# {base['name']}, tuned for {spec.source_lang} → {spec.target_lang}",
        verdict,
        "## Lineage",
        "\n".join([f"1. `{base['name']}`, revision `{base['revision']}`", *steps]),
        f"`{LINEAGE_FILE}` has each run's options.",
        "## Scores",
        tabulate(
            scores,
            ["Test set", "System", "Metric", "Score", "Signature"],
            "github",
            disable_numparse=True,
        ),
        "## Licences",
        "\n".join(f"- {name}: {describe_licence(licence)}" for name, licence in licences.items()),
        "The training data's own terms apply too.",
        "## Prompt",
        "\n".join(f"    {line}" for line in run.policy.family.prompt.splitlines()),
    ]
    (folder / "README.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
