"""Starting the other processes of a run that has several devices, and joining them up."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.reporting.events import Failed
from mtcore.reporting.reporter import Reporter
from mtcore.run.context import RunContext
from mtcore.runtime import processes
from mtcore.runtime.distributed import world
from mtcore.runtime.gpu import gpu_fault
from mtcore.runtime.imports import large_imports

_COLLECTIVE_TIMEOUT = timedelta(
    hours=12
)  # for the slowest process; it is the watchdog that finds a hang


def check_device(reporter: Reporter, require_gpu: bool) -> None:
    """A run never falls back to the CPU without saying why."""
    has_card = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    if (require_gpu or has_card) and (fault := gpu_fault()):
        if require_gpu:
            raise InputError(f"this run needs a GPU, but {fault}")
        reporter.warn(f"This run uses the CPU, because {fault}.")


@contextmanager
def on_devices(
    run: RunContext[Any], rank: int = 0, rendezvous_dir: Path | None = None
) -> Iterator[None]:
    """The first process starts the others, and gives them their `rank` and a folder to meet in."""
    if not isinstance(run.spec, RunSpec) or run.spec.gpus == 1:
        yield
    elif rendezvous_dir:
        _join(run.spec, rank, rendezvous_dir)
        yield
        threading.Event().wait()  # until the first ends it, since any other end is a failure
    else:
        _check_gpus(run.spec)
        with TemporaryDirectory(prefix="group-", dir=run.folder.root) as folder:
            (Path(folder) / "spec.json").write_text(run.spec.model_dump_json())
            (Path(folder) / "pins.json").write_text(run.pins.model_dump_json())
            others = [_Helper(run, n, Path(folder).resolve()) for n in range(1, run.spec.devices)]
            try:
                _join(run.spec, 0, Path(folder).resolve())
                yield
            except RuntimeError:
                for other in others:  # a lost connection says less than the process that failed
                    other.join(2)
                raise
            finally:
                for other in others:
                    other.stop()


class _Helper(threading.Thread):
    """If its process fails, it ends the run, which would otherwise wait for it for hours."""

    def __init__(self, run: RunContext[Any], rank: int, rendezvous_dir: Path) -> None:
        super().__init__(daemon=True)
        command = processes.python("mtcore", "run", rendezvous_dir / "spec.json", "--json")
        command += ["--out", run.folder.root, "--pins", rendezvous_dir / "pins.json"]
        command += ["--rank", rank, "--rendezvous-dir", rendezvous_dir]
        command += ["--resume", run.checkpoints.resume_from] * bool(run.checkpoints.resume_from)
        self._process = processes.spawn(command, stdout=subprocess.PIPE)
        self._run, self._is_stopped = run, False
        self.start()

    def run(self) -> None:
        last = {}
        for line in filter(bytes.strip, self._process.stdout or ()):
            last = json.loads(line)
        if (
            self._process.wait()
            and not self._is_stopped
            and not self._run.checkpoints.stop_requested
        ):
            self._run.reporter.emit(Failed(message=processes.failure(self._process, last)))
            os._exit(1)

    def stop(self) -> None:
        self._is_stopped = True
        processes.stop(self._process, grace=0, ask=False)


def _check_gpus(spec: RunSpec) -> None:
    with large_imports():
        import torch

    found = torch.cuda.device_count()
    if found < spec.gpus and (found or spec.metric_device):
        raise InputError(f"this run needs {spec.gpus} GPUs, and can see {found}")


def _join(spec: RunSpec, rank: int, rendezvous_dir: Path) -> None:
    import torch
    from torch import distributed

    from mtcore.runtime.hardware import Hardware

    if on_gpu := torch.cuda.is_available() and not gpu_fault(rank):
        torch.cuda.set_device(rank)
        if spec.metric_device:
            Hardware.own_metric_device = torch.device("cuda", spec.devices + rank)
    else:
        torch.set_num_threads(max(torch.get_num_threads() // spec.devices, 1))
    if spec.devices > 1:
        # All are on one host, and nothing authenticates these sockets.
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")
        distributed.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=distributed.FileStore(str(rendezvous_dir / "store"), spec.devices),
            rank=rank,
            world_size=spec.devices,
            timeout=_COLLECTIVE_TIMEOUT,
        )
        world.join(
            rank, spec.devices, distributed.new_group(backend="gloo", timeout=_COLLECTIVE_TIMEOUT)
        )
