"""Fixtures that run specs in the test's own process."""

from dataclasses import dataclass
from itertools import count

import pytest

from mtcore.config.local_resolver import LocalResolver
from mtcore.config.pins import pin
from mtcore.methods import parse_spec
from mtcore.pipelines.dispatch import execute
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.context import RunContext
from mtcore.runtime import hub
from mtcore.runtime.cache import Cache
from tests.support.texts import TEST, TRAIN, tsv

LANGUAGES = {"source_lang": "en", "target_lang": "de"}


@dataclass
class Launched:
    run: RunContext
    events: list

    def execute(self):
        self.run.folder.root.mkdir()
        self.finished = execute(self.run)
        return self

    def events_of(self, event_type):
        return [event for event in self.events if event.type == event_type]

    def curve(self, name):
        return [step.values[name] for step in self.events_of("step")]

    @property
    def notes(self):
        return "\n".join(note.message for note in self.events_of("note"))


class SimulatedCrash(BaseException):
    pass


def crash_at(launched, step):
    """Execute the run, make it crash at this step, and return its last checkpoint."""

    def emit(event):
        if event.type == "step" and event.step == step:
            raise SimulatedCrash
        launched.events.append(event)

    launched.run.reporter._emit = emit
    with pytest.raises(SimulatedCrash):
        launched.execute()
    [checkpoint] = launched.run.checkpoints.all()
    return checkpoint


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return write


@pytest.fixture
def prepare(tmp_path, tiny, write):
    """A run that is ready to execute; by default two steps on the tiny T5."""
    numbers = count()

    def prepare(method, family="t5", **options):
        spec = {
            "method": method,
            "test": [write("test.tsv", tsv(TEST))],
            **LANGUAGES,
        }
        if method not in ("translate", "score"):
            spec |= {"train": write("train.tsv", tsv(TRAIN)), "max_steps": 2, "batch_size": 4}
        if method not in ("score", "annotator"):
            spec |= {"model": options.get("model") or str(tiny(family)), "precision": "fp32"}
        spec = parse_spec(spec | options)
        events = []
        cache, reporter = Cache(tmp_path / "cache"), Reporter(events.append)
        folder = RunFolder(tmp_path / f"out-{next(numbers)}")
        return Launched(
            RunContext.create(
                spec, pin(spec, LocalResolver(cache, reporter)), folder, cache, reporter
            ),
            events,
        )

    return prepare


@pytest.fixture
def launch(prepare):
    return lambda *arguments, **options: prepare(*arguments, **options).execute()


@pytest.fixture(scope="session")
def load_test_policy(tiny):
    def load(family, **options):
        from mtcore.policy.loading import load_policy

        folder = hub.download(hub.pin_model(family)) if "/" in family else tiny(family)
        spec = {
            "method": "dpo_mbr",
            "model": family,
            "train": "-",
            "precision": "fp32",
            **LANGUAGES,
        }
        return load_policy(hub.ModelFiles(folder), parse_spec(spec | options))

    return load
