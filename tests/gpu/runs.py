"""Preparing and executing complete runs in this process, on a chosen device."""

from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

from safetensors.torch import load_file

from mtcore.config.local_resolver import LocalResolver
from mtcore.config.pins import pin
from mtcore.methods import parse_spec
from mtcore.pipelines.dispatch import execute
from mtcore.reporting.events import Finished
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.context import RunContext
from mtcore.runtime.cache import Cache
from mtcore.runtime.hardware import CPU, use_device
from tests.support import tiny_metrics, tiny_models
from tests.support.texts import TEST, TRAIN, rated_jsonl, tsv


@dataclass
class PreparedRun:
    """A run, and the events that it has emitted."""

    run: RunContext
    events: list
    finished: Finished | None = None

    def execute(self):
        self.finished = execute(self.run)
        return self

    def curve(self, name):
        return [event.values[name] for event in self.events if event.type == "step"]

    @property
    def scores(self):
        return [result.score for result in self.finished.results]

    @property
    def weights(self):
        return load_file(self.run.folder.model / "model.safetensors")


class RunFactory:
    """Builds tiny models and data under `root`, and prepares runs that use them."""

    def __init__(self, root):
        self.root = Path(root)
        self._run_numbers = count()
        self.tiny = cache(self._build_tiny_model)
        for name, text in (("train.tsv", tsv(TRAIN)), ("test.tsv", tsv(TEST[:4]))):
            (self.root / name).write_text(text)
        (self.root / "rated.jsonl").write_text(rated_jsonl(TRAIN[:12]))

    def _build_tiny_model(self, name):
        use_device(CPU)
        if name in tiny_models.BUILDERS:
            tiny_models.build(name, self.root / name)
        else:
            tiny_metrics.BUILDERS[name](self.root / name)
        return str(self.root / name)

    def prepare(self, device, method, **options):
        """Each run has its own cache, so that it never reuses the results of another device."""
        use_device(device)
        spec = {"method": method, "source_lang": "en", "target_lang": "de"}
        spec = parse_spec(spec | {"test": [str(self.root / "test.tsv")]} | options)
        folder = RunFolder(self.root / f"run-{next(self._run_numbers)}")
        folder.root.mkdir()
        run_cache = Cache(folder.root / "cache")
        events = []
        reporter = Reporter(events.append)
        pins = pin(spec, LocalResolver(run_cache, reporter))
        return PreparedRun(RunContext.create(spec, pins, folder, run_cache, reporter), events)

    def prepare_training(self, device, method, family, **options):
        # With SGD, two devices' weights differ only as much as their gradients do.
        spec = {"model": self.tiny(family), "train": str(self.root / "train.tsv")}
        spec |= {"max_steps": 2, "batch_size": 3, "optimizer": "sgd", "learning_rate": 0.05}
        spec |= {"guard": {"enabled": False, "size": 2, "every": 100}, "precision": "fp32"}
        spec |= {"max_length": 12, "decode": "greedy"}
        return self.prepare(device, method, **spec | options)
