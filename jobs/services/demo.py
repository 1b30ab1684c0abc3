"""The demo: two short runs on Django's German translations, which are already installed."""

from pathlib import Path

import django
import polib
import rest_framework
from django.contrib.auth.models import User

from jobs.models import Dataset, Run
from jobs.services import datasets, runs, uploads
from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions
from mtcore.data.split import SplitOptions

_DATASET_NAME = "Django in German"
_SHARED_OPTIONS = {"model": "google-t5/t5-small", "source_lang": "en", "target_lang": "de"}
_RUN_OPTIONS = {
    "Demo: token-level PPO": {
        "method": "ppo",
        "reward": {"level": "token", "metric": "reference_spans", "severity_map": "graded"},
        "max_steps": 40,
    },
    "Demo: DPO-MBR": {"method": "dpo_mbr", "max_steps": 60},
}


def queue_demo(owner: User) -> None:
    """Create the demo's datasets and runs, unless they exist already."""
    train, test = (
        Dataset.objects.filter(name=f"{_DATASET_NAME} ({part})").first()
        for part in ("train", "test")
    )
    if train is None or test is None:
        train, test = datasets.split(
            owner, _import_catalogues(owner), SplitOptions(dev=0, test=100)
        )
    for name, options in _RUN_OPTIONS.items():
        if not Run.objects.filter(name=name).exists():
            runs.launch(
                owner, name, _SHARED_OPTIONS | options | {"train": train.pk, "test": [test.pk]}
            )


def _import_catalogues(owner: User) -> Dataset:
    merged = polib.POFile()
    for package in (django, rest_framework):
        for path in sorted(Path(package.__path__[0]).glob("**/locale/de/LC_MESSAGES/*.mo")):
            merged.extend(
                polib.POEntry(msgid=entry.msgid, msgstr=entry.msgstr)
                for entry in polib.mofile(str(path))
                # Single words are mostly the names of languages and months.
                if entry.msgstr and " " in entry.msgid
            )
    upload = uploads.save_content("django.de.po", str(merged).encode())
    return datasets.import_upload(
        owner, _DATASET_NAME, Direction("en", "de"), upload, ImportOptions()
    )
