"""`python -m mtcore run SPEC.json --out DIR`: one run, with no server."""

import argparse
import json
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

from mtcore.errors import InputError
from mtcore.events import Event, Failed
from mtcore.home import errata_home
from mtcore.local import LocalResolver
from mtcore.methods import parse_spec
from mtcore.pins import Pins, pin
from mtcore.reporter import Reporter
from mtcore.results import RunFolder
from mtcore.run import Run
from mtcore.store import Store
from mtcore.terminal import Terminal


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m mtcore")
    command = parser.add_subparsers(required=True).add_parser("run", help="run one spec")
    command.add_argument("spec", type=Path, help="a JSON file")
    command.add_argument(
        "--out", type=Path, required=True, help="a folder for results and the model"
    )
    command.add_argument("--json", action="store_true", help="print events as JSON Lines")
    command.add_argument("--pins", type=Path, help=argparse.SUPPRESS)  # the server's names
    options = parser.parse_args(arguments)

    _quieten_libraries()
    emit = _json_lines() if options.json else Terminal().show
    try:
        _run(options.spec, options.out, options.pins, Reporter(emit))
    except KeyboardInterrupt:
        emit(Failed(message="interrupted"))
        return 130
    except Exception as error:
        emit(Failed(message=_explain(error)))
        return 1
    return 0


def _run(spec_file: Path, out: Path, pins_file: Path | None, reporter: Reporter) -> None:
    try:
        spec = parse_spec(json.loads(spec_file.read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"{spec_file} cannot be read as JSON: {error}") from error
    folder = RunFolder(out)
    if folder.results.exists() or folder.model.exists():
        raise InputError(f"{out} holds an earlier run; choose another folder, or remove it")
    cache = errata_home() / "cache"
    if pins_file:
        pins = Pins.model_validate_json(pins_file.read_bytes())
    else:
        pins = pin(spec, LocalResolver(Store(cache), reporter))
    with reporter.stage("Start"):
        from mtcore.pipeline import execute  # torch takes seconds; a bad spec should not wait

    reporter.emit(execute(Run(spec, pins, folder, Store(cache), reporter)))


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    traceback.print_exception(error)
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return "out of memory; try LoRA, gradient accumulation or gradient checkpointing"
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
