"""`python -m mtcore`: runs, exports and translations, with no server."""

import argparse
import errno
import faulthandler
import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

from mtcore import comet_install, pulse
from mtcore.checkpoints import checkpoints_in
from mtcore.errors import DISK_FULL, InputError
from mtcore.events import Answer, Event, Failed
from mtcore.gpu import check_device
from mtcore.group import group
from mtcore.home import cache_budget, errata_home
from mtcore.hub import redact
from mtcore.imports import large_imports
from mtcore.launcher import on_devices
from mtcore.local import LocalResolver
from mtcore.methods import parse_spec
from mtcore.pins import Pins, pin
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.run import Run
from mtcore.shipping.finished_run import open_run
from mtcore.shipping.live import Request, Translator
from mtcore.spec import Spec
from mtcore.store import Store
from mtcore.terminal import Terminal
from mtcore.upgrades import checkpoint_version


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    _quieten_libraries()
    emit = _json_lines(bool(getattr(options, "pins", None))) if options.json else Terminal().show
    try:
        options.command(options, Reporter(emit))
    except KeyboardInterrupt:
        emit(Failed(message="interrupted"))
        return 130
    except Exception as error:
        emit(Failed(message=redact(_explain(error))))
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mtcore")
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="run one spec")
    run.add_argument("spec", type=Path, help="a JSON file")
    run.add_argument("--pins", type=Path, help=argparse.SUPPRESS)  # the server's names
    run.add_argument("--resume", type=Path, help=argparse.SUPPRESS)  # and its checkpoint
    run.add_argument("--rank", type=int, default=0, help=argparse.SUPPRESS)  # see launcher.py
    run.add_argument("--require-gpu", action="store_true", help="fail if no GPU can be used")
    run.add_argument("--meeting", type=Path, help=argparse.SUPPRESS)
    export = commands.add_parser("export", help="convert a run's model to CTranslate2")
    answer = commands.add_parser(
        "answer", help="translate JSON Lines with a run's base and tuned models"
    )
    for command in (export, answer):
        command.add_argument("run", type=Path, help="the run's folder")
    for command in (run, export):
        command.add_argument("--out", type=Path, required=True, help="the folder to write")
        command.add_argument("--json", action="store_true", help="print events as JSON Lines")
    setup = commands.add_parser("setup", help="install COMET into this Python environment")
    setup.add_argument(
        "--from", type=Path, dest="wheels", metavar="DIR", help="a folder that holds its wheel"
    )
    setup.set_defaults(command=_setup, json=False)
    run.set_defaults(command=_run)
    export.set_defaults(command=_export)
    answer.set_defaults(command=_answer, json=True)
    return parser


def _run(options: argparse.Namespace, reporter: Reporter) -> None:
    start = options.resume or max(checkpoints_in(options.out), default=None)
    spec = _read_spec(options.spec, start)
    folder, budget = RunFolder(options.out), cache_budget()
    if folder.results.exists() or (folder.model.exists() and not (options.out / "work").exists()):
        raise InputError(f"{options.out} holds an earlier run; choose another folder, or remove it")
    folder.root.mkdir(parents=True, exist_ok=True)
    store = Store(errata_home() / "cache", folder.ledger.resolve())
    if options.pins:
        pins = Pins.model_validate_json(options.pins.read_bytes())
    else:
        pins = pin(spec, LocalResolver(store, reporter))
    if not options.rank:
        store.prune(budget)
    run = Run(spec, pins, folder, store, reporter)
    run.checkpoints.keep_all = bool(options.pins)
    run.checkpoints.start = start
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, run.checkpoints.stop)
    faulthandler.register(signal.SIGUSR1)  # the watchdog asks a hung run where it is
    with on_devices(run, options.rank, options.meeting):
        if spec.model_uses():  # any other run does without torch
            check_device(reporter, options.require_gpu)
        finished = spec.execute(run)
    if finished:
        store.release()
        reporter.emit(finished)


def _read_spec(file: Path, checkpoint: Path | None) -> Spec:
    try:
        raw = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as JSON: {error}") from error
    if checkpoint and isinstance(raw, dict):  # the run goes on with the defaults that it began with
        raw.setdefault("version", checkpoint_version(checkpoint))
    return parse_spec(raw)


def _export(options: argparse.Namespace, reporter: Reporter) -> None:
    run = open_run(options.run, reporter)
    with large_imports():
        from mtcore.shipping.export import export_ctranslate2

    export_ctranslate2(run, options.out)


def _answer(options: argparse.Namespace, reporter: Reporter) -> None:
    """One line out for each line in."""
    translator = Translator(open_run(options.run, reporter))
    for line in sys.stdin:
        try:
            reporter.emit(Answer(segment=translator.translate(Request.model_validate_json(line))))
        except (InputError, ValueError) as error:
            reporter.emit(Failed(message=str(error)))


def _setup(options: argparse.Namespace, reporter: Reporter) -> None:
    comet_install.install(reporter.info, options.wheels)
    reporter.info(f"COMET {comet_install.VERSION} is installed.")


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    print(redact("".join(traceback.format_exception(error))), file=sys.stderr)
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return "out of memory; try LoRA, gradient accumulation or gradient checkpointing"
    causes = (error, error.__context__)
    if any(os.strerror(errno.ENOSPC) in str(cause) for cause in causes):
        return DISK_FULL
    return f"{type(error).__name__}: {error}"


def _json_lines(supervised: bool) -> Callable[[Event], None]:
    """Events get standard output to themselves; whatever libraries print goes to standard error."""
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def write(line: str) -> None:
        events.write(f"{line}\n")
        events.flush()

    if supervised:
        pulse.listeners.append(lambda: write(""))
    return lambda event: write(event.model_dump_json())


def _quieten_libraries() -> None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.basicConfig(level=logging.WARNING)  # or importing COMET would set it to INFO
    warnings.filterwarnings("ignore", category=FutureWarning, module="peft|transformers")
    # Marian's tokenizer asks for it, and never calls it.
    warnings.filterwarnings("ignore", message="Recommended: pip install sacremoses")


if __name__ == "__main__":
    status = main()
    if group.has_joined:  # gloo's threads can abort a process as Python winds down
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
