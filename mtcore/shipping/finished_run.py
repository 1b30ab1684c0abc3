"""Opening the folder of a run that has ended."""

from pathlib import Path

from mtcore.errors import InputError
from mtcore.home import errata_home
from mtcore.launch import Launch
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.run import Run
from mtcore.store import Store


def open_run(root: Path, reporter: Reporter) -> Run:
    """Its `policy` is the base model; the tuned one is in `folder.model`."""
    folder = RunFolder(root)
    if not (folder.launch.exists() and folder.model.exists()):
        raise InputError(f"{root} is not the folder of a finished training run")
    launch = Launch.read(folder.launch)
    spec = launch.spec.model_copy(update={"tuning": "full", "gradient_checkpointing": False})
    return Run(spec, launch.pins, folder, Store(errata_home() / "cache"), reporter)
