"""Opens the folder of a finished training run."""

import json
from pathlib import Path
from typing import cast

from mtcore.config.base import RunSpec
from mtcore.config.pins import Pins
from mtcore.config.upgrades import upgrade_launch
from mtcore.core.errors import InputError
from mtcore.core.paths import errata_home
from mtcore.methods import parse_spec
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.context import RunContext
from mtcore.runtime.cache import Cache


def open_run(root: Path, reporter: Reporter) -> RunContext[RunSpec]:
    """The context's `policy` is the base model. The tuned model is in `folder.model`."""
    folder = RunFolder(root)
    if not (folder.launch.exists() and folder.model.exists()):
        raise InputError(f"{root} is not the folder of a finished training run")
    launch = upgrade_launch(json.loads(folder.launch.read_bytes()))
    inference_options = {"tuning": "full", "gradient_checkpointing": False}
    spec = cast(RunSpec, parse_spec(launch["spec"]).model_copy(update=inference_options))
    pins = Pins.model_validate(launch["pins"])
    return RunContext.create(spec, pins, folder, Cache(errata_home() / "cache"), reporter)
