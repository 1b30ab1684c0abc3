"""`python -m mtcore`: runs a spec, exports a model or translates text, with no server."""

import argparse
import faulthandler
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from mtcore.cli.terminal import Terminal
from mtcore.config.base import Spec
from mtcore.config.local_resolver import LocalResolver
from mtcore.config.pins import Pins, pin
from mtcore.config.upgrades import checkpoint_version, pins_models_by_content
from mtcore.core.errors import DISK_FULL, InputError, is_disk_full
from mtcore.core.paths import cache_budget, errata_home
from mtcore.core.user_input import load_json
from mtcore.core.validation import describe_first_error
from mtcore.export.finished_run import open_run
from mtcore.export.interactive import InteractiveTranslator, TranslationRequest
from mtcore.methods import parse_spec
from mtcore.methods.base import TrainingMethod
from mtcore.pipelines.dispatch import execute
from mtcore.pipelines.launcher import check_gpu, launch_on_devices
from mtcore.reporting.events import Answer, Event, Failed
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.checkpoints import checkpoints_in
from mtcore.run.context import RunContext
from mtcore.runtime import comet_install, heartbeat
from mtcore.runtime.cache import Cache
from mtcore.runtime.hub import redact
from mtcore.runtime.imports import gc_paused


def main(arguments: list[str] | None = None) -> int:
    options = _build_parser().parse_args(arguments)
    _silence_libraries()
    is_supervised = bool(getattr(options, "pins", None))  # only the server passes --pins
    emit = _json_lines_writer(send_heartbeats=is_supervised) if options.json else Terminal().show
    try:
        options.command(options, Reporter(emit))
    except KeyboardInterrupt:
        emit(Failed(message="interrupted"))
        return 130
    except Exception as error:
        emit(Failed(message=redact(_error_message(error))))
        return 1
    return 0


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mtcore")
    commands = parser.add_subparsers(required=True)
    run = commands.add_parser("run", help="run one spec")
    run.add_argument("spec", type=Path, help="a JSON file")
    run.add_argument("--require-gpu", action="store_true", help="fail if no GPU can be used")
    # The server passes the models and data that it has resolved, and a checkpoint to resume from.
    run.add_argument("--pins", type=Path, help=argparse.SUPPRESS)
    run.add_argument("--resume", type=Path, help=argparse.SUPPRESS)
    # pipelines/launcher.py passes these to the other processes of a run with several devices.
    run.add_argument("--rank", type=int, default=0, help=argparse.SUPPRESS)
    run.add_argument("--rendezvous-dir", type=Path, help=argparse.SUPPRESS)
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
        "--from", type=Path, dest="wheels", metavar="DIR", help="a folder with the COMET wheel"
    )
    setup.set_defaults(command=_setup, json=False)
    run.set_defaults(command=_run)
    export.set_defaults(command=_export)
    answer.set_defaults(command=_answer, json=True)
    return parser


def _run(options: argparse.Namespace, reporter: Reporter) -> None:
    checkpoint = options.resume or max(checkpoints_in(options.out), default=None)
    spec = _read_spec(options.spec, checkpoint)
    folder = RunFolder(options.out)
    cache_limit = cache_budget()
    if folder.results.exists() or (folder.model.exists() and not (options.out / "work").exists()):
        raise InputError(f"{options.out} holds an earlier run; choose another folder, or remove it")
    folder.root.mkdir(parents=True, exist_ok=True)
    cache = Cache(errata_home() / "cache", folder.in_use_file.resolve())
    if options.pins:
        pins = Pins.model_validate_json(options.pins.read_bytes())
    else:
        by_content = not checkpoint or pins_models_by_content(checkpoint)
        pins = pin(spec, LocalResolver(cache, reporter), by_content=by_content)
    if not options.rank:
        cache.prune(cache_limit)
    run = RunContext.create(spec, pins, folder, cache, reporter)
    run.checkpoints.keep_all = bool(options.pins)
    run.checkpoints.resume_from = checkpoint
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, run.checkpoints.request_stop)
    faulthandler.register(signal.SIGUSR1)  # the watchdog sends this to get a stack trace
    with launch_on_devices(run, options.rank, options.rendezvous_dir):
        if spec.model_uses():  # a run with no model never imports torch
            check_gpu(reporter, options.require_gpu)
        try:
            finished = execute(run)
        except Exception as error:
            if _is_out_of_memory(error):
                error.add_note(_memory_advice(spec))
            raise
    if finished:
        cache.release()
        reporter.emit(finished)


def _read_spec(file: Path, checkpoint: Path | None) -> Spec:
    try:
        spec_data = load_json(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as JSON: {error}") from error
    if checkpoint and isinstance(spec_data, dict):  # a resumed run keeps its original defaults
        spec_data.setdefault("version", checkpoint_version(checkpoint))
    return parse_spec(spec_data)


def _export(options: argparse.Namespace, reporter: Reporter) -> None:
    run = open_run(options.run, reporter)
    with gc_paused():
        from mtcore.export.ct2 import export_ctranslate2

    export_ctranslate2(run, options.out)


def _answer(options: argparse.Namespace, reporter: Reporter) -> None:
    """Print one event for each JSON line on standard input."""
    translator = InteractiveTranslator(open_run(options.run, reporter))
    for line in sys.stdin:
        try:
            reporter.emit(
                Answer(segment=translator.translate(TranslationRequest.model_validate_json(line)))
            )
        except ValidationError as error:
            reporter.emit(Failed(message=describe_first_error(error)))
        except (InputError, ValueError) as error:
            reporter.emit(Failed(message=str(error)))


def _setup(options: argparse.Namespace, reporter: Reporter) -> None:
    comet_install.install(reporter.info, options.wheels)
    reporter.info(f"COMET {comet_install.VERSION} is installed.")


def _error_message(error: Exception) -> str:
    if is_disk_full(error):
        return DISK_FULL
    if isinstance(error, InputError):
        return str(error)
    with suppress(OSError):  # the log may be on a full disk
        print(redact("".join(traceback.format_exception(error))), file=sys.stderr)
    if _is_out_of_memory(error):
        return "; ".join(["out of memory", *getattr(error, "__notes__", ())])
    return f"{type(error).__name__}: {error}"


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def _memory_advice(spec: Spec) -> str:
    if isinstance(spec, TrainingMethod):
        return "try LoRA, gradient accumulation or gradient checkpointing"
    if spec.model_uses():
        return "try a smaller model, or a machine with more memory"
    return "score fewer systems in one run, or use a smaller test set"


def _json_lines_writer(send_heartbeats: bool) -> Callable[[Event], None]:
    """Reserve standard output for events. Text that libraries print goes to standard error."""
    event_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def write_line(line: str) -> None:
        event_stream.write(f"{line}\n")
        event_stream.flush()

    if send_heartbeats:
        heartbeat.listeners.append(lambda: write_line(""))
    return lambda event: write_line(event.model_dump_json())


def _silence_libraries() -> None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.basicConfig(level=logging.WARNING)  # otherwise importing COMET sets it to INFO
    warnings.filterwarnings("ignore", category=FutureWarning, module="peft|transformers")
    # Marian's tokenizer recommends sacremoses, but never uses it.
    warnings.filterwarnings("ignore", message="Recommended: pip install sacremoses")
