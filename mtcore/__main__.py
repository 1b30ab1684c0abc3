"""`python -m mtcore`: runs, exports and translations, with no server."""

import argparse
import errno
import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

from mtcore.errors import InputError
from mtcore.events import Answer, Event, Failed
from mtcore.home import errata_home
from mtcore.local import LocalResolver
from mtcore.methods import parse_spec
from mtcore.pins import Pins, pin
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.run import Run
from mtcore.scoring import Scoring
from mtcore.shipping.finished_run import open_run
from mtcore.shipping.live import Request, Translator
from mtcore.spec import RunSpec
from mtcore.store import Store
from mtcore.terminal import Terminal


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    _quieten_libraries()
    emit = _json_lines() if options.json else Terminal().show
    try:
        options.command(options, Reporter(emit))
    except KeyboardInterrupt:
        emit(Failed(message="interrupted"))
        return 130
    except Exception as error:
        emit(Failed(message=_explain(error)))
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mtcore")
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="run one spec")
    run.add_argument("spec", type=Path, help="a JSON file")
    run.add_argument("--pins", type=Path, help=argparse.SUPPRESS)  # the server's names
    run.add_argument("--resume", type=Path, help=argparse.SUPPRESS)  # and its checkpoint
    export = commands.add_parser("export", help="convert a run's model to CTranslate2")
    answer = commands.add_parser(
        "answer", help="translate JSON Lines with a run's base and tuned models"
    )
    for command in (export, answer):
        command.add_argument("run", type=Path, help="the run's folder")
    for command in (run, export):
        command.add_argument("--out", type=Path, required=True, help="the folder to write")
        command.add_argument("--json", action="store_true", help="print events as JSON Lines")
    run.set_defaults(command=_run)
    export.set_defaults(command=_export)
    answer.set_defaults(command=_answer, json=True)
    return parser


def _run(options: argparse.Namespace, reporter: Reporter) -> None:
    try:
        spec = parse_spec(json.loads(options.spec.read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"{options.spec} cannot be read as JSON: {error}") from error
    folder, store = RunFolder(options.out), Store(errata_home() / "cache")
    if folder.results.exists() or (folder.model.exists() and not (options.out / "work").exists()):
        raise InputError(f"{options.out} holds an earlier run; choose another folder, or remove it")
    if options.pins:
        pins = Pins.model_validate_json(options.pins.read_bytes())
    else:
        pins = pin(spec, LocalResolver(store, reporter))
    folder.root.mkdir(parents=True, exist_ok=True)
    if not isinstance(spec, RunSpec):
        reporter.emit(spec.execute(Scoring(spec, pins, folder, store, reporter)))
        return
    run = Run(spec, pins, folder, store, reporter)
    run.checkpoints.keep_all = bool(options.pins)
    run.checkpoints.start = options.resume or max(run.checkpoints.all(), default=None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, run.checkpoints.stop)
    reporter.emit(spec.execute(run))


def _export(options: argparse.Namespace, reporter: Reporter) -> None:
    run = open_run(options.run, reporter)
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


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    traceback.print_exception(error)
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return "out of memory; try LoRA, gradient accumulation or gradient checkpointing"
    causes = (error, error.__context__)
    if any(os.strerror(errno.ENOSPC) in str(cause) for cause in causes):
        return "the disk is full; make room, and resume the run"
    return f"{type(error).__name__}: {error}"


def _json_lines() -> Callable[[Event], None]:
    """Events get standard output to themselves; whatever libraries print goes to standard error."""
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return lambda event: print(event.model_dump_json(), file=events, flush=True)


def _quieten_libraries() -> None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.basicConfig(level=logging.WARNING)  # or importing COMET would set it to INFO
    warnings.filterwarnings("ignore", category=FutureWarning, module="peft")
    warnings.filterwarnings("ignore", message="pkg_resources is deprecated")


if __name__ == "__main__":
    sys.exit(main())
