"""Starting the other processes of a run that has several devices, and joining them up."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from mtcore import processes
from mtcore.errors import InputError
from mtcore.events import Failed
from mtcore.gpu import gpu_fault
from mtcore.group import group
from mtcore.imports import large_imports
from mtcore.run import Run
from mtcore.spec import RunSpec

_PATIENCE = timedelta(hours=12)  # for the slowest process; it is the watchdog that finds a hang


@contextmanager
def on_devices(run: Run, rank: int = 0, meeting: Path | None = None) -> Iterator[None]:
    """The first process starts the others, and gives them their `rank` and a folder to meet in."""
    if not isinstance(run.spec, RunSpec) or run.spec.gpus == 1:
        yield
    elif meeting:
        _join(run.spec, rank, meeting)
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

    def __init__(self, run: Run, rank: int, meeting: Path) -> None:
        super().__init__(daemon=True)
        command = processes.python("mtcore", "run", meeting / "spec.json", "--json")
        command += ["--out", run.folder.root, "--pins", meeting / "pins.json"]
        command += ["--rank", rank, "--meeting", meeting]
        command += ["--resume", run.checkpoints.start] * bool(run.checkpoints.start)
        self._process = processes.spawn(command, stdout=subprocess.PIPE)
        self._run, self._is_stopped = run, False
        self.start()

    def run(self) -> None:
        last = {}
        for line in filter(bytes.strip, self._process.stdout or ()):
            last = json.loads(line)
        if self._process.wait() and not self._is_stopped and not self._run.checkpoints.is_stopping:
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


def _join(spec: RunSpec, rank: int, meeting: Path) -> None:
    import torch
    from torch import distributed

    from mtcore.hardware import Hardware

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
            store=distributed.FileStore(str(meeting / "store"), spec.devices),
            rank=rank,
            world_size=spec.devices,
            timeout=_PATIENCE,
        )
        group.join(rank, spec.devices, distributed.new_group(backend="gloo", timeout=_PATIENCE))
