"""The manual's examples, run as they are printed."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.texts import TEST, TRAIN, tsv

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_a_metric_and_a_method_each_take_one_file_and_one_line(tmp_path, tiny):
    shutil.copytree(ROOT / "mtcore", tmp_path / "mtcore")
    for code in examples("architecture.md"):
        line = code.partition("\n")[0].removeprefix("# ")
        file = tmp_path / (line[1:].partition(":")[0].replace(".", "/") + ".py")
        file.write_text(code)
        registry = file.with_name("__init__.py")
        registry.write_text(registry.read_text().replace("_CLASSES = [", f"_CLASSES = [{line}"))

    def python(*arguments):
        environment = os.environ | {"ERRATA_HOME": str(tmp_path / "home")}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment)

    spec = {"method": "raft", "model": str(tiny("t5")), "source_lang": "en", "target_lang": "de"}
    spec |= {"train": "train.tsv", "test": ["test.tsv"], "max_steps": 2}
    spec |= {"metric": "edit_similarity", "metrics": ["edit_similarity"]}
    files = {"spec.json": json.dumps(spec), "train.tsv": tsv(TRAIN), "test.tsv": tsv(TEST)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    lines = python("-m", "mtcore", "run", "spec.json", "--out", "out", "--json").splitlines()
    events = list(map(json.loads, lines))
    assert [event["step"] for event in events if event["type"] == "step"] == [1, 2]
    assert [(row["system"], row["metric"], row["trained_on"]) for row in events[-1]["results"]] == [
        ("base", "edit_similarity", True),
        ("tuned", "edit_similarity", True),
    ]

    python("-m", "webapp.cli", "migrate")
    show = "from webapp.forms.runs import RunDraft, RunForm\n"
    show += "print(RunForm('raft', RunDraft())['metric'])"
    assert b">Edit similarity</option>" in python("-m", "webapp.cli", "shell", "-c", show)


def test_every_link_leads_to_a_page_and_a_heading():
    links = [
        (page, link)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    assert links
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page.name}: {link}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
            assert anchor in anchors, f"{page.name}: {link}"
