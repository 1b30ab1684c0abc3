"""Starts the other processes of a run on several devices, and joins them in a process group."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from mtcore.config.base import RunSpec, Spec
from mtcore.core.errors import InputError, SpecError
from mtcore.reporting.child_process import ChildProcess
from mtcore.reporting.events import Failed
from mtcore.reporting.reporter import Reporter
from mtcore.run.context import RunContext
from mtcore.runtime.distributed import world
from mtcore.runtime.gpu import gpu_fault
from mtcore.runtime.imports import gc_paused
from mtcore.runtime.processes import describe_excess

# How long the processes wait for the slowest one. The worker's watchdog detects a hang much sooner.
_COLLECTIVE_TIMEOUT = timedelta(hours=12)


def check_gpu(reporter: Reporter, require_gpu: bool) -> None:
    """If the GPU cannot be used, fail or warn, so that a run never uses the CPU silently."""
    has_gpu = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    if (require_gpu or has_gpu) and (fault := gpu_fault()):
        if require_gpu:
            raise InputError(f"this run needs a GPU, but {fault}")
        reporter.warn(f"This run uses the CPU, because {fault}.")


@contextmanager
def launch_on_devices(
    run: RunContext[Spec], rank: int = 0, rendezvous_dir: Path | None = None
) -> Iterator[None]:
    """Every process of the run executes the body.

    The main process starts the others, and gives each of them its `rank` and the `rendezvous_dir`.
    """
    if not isinstance(run.spec, RunSpec) or run.spec.gpus == 1:
        yield
    elif rendezvous_dir:
        _init_process(run.spec, rank, rendezvous_dir)
        yield
        threading.Event().wait()  # the main process ends this one when the run is complete
    else:
        _check_gpu_count(run.spec)
        with TemporaryDirectory(prefix="group-", dir=run.folder.root) as folder:
            rendezvous_dir = Path(folder).resolve()
            (rendezvous_dir / "spec.json").write_text(run.spec.model_dump_json())
            (rendezvous_dir / "pins.json").write_text(run.pins.model_dump_json())
            monitors = [
                _RankMonitor(run, other_rank, rendezvous_dir)
                for other_rank in range(1, run.spec.devices)
            ]
            try:
                _init_process(run.spec, 0, rendezvous_dir)
                yield
            except RuntimeError:
                # This may only be a lost connection. Let the process that failed report the cause.
                for monitor in monitors:
                    monitor.join(2)
                raise
            finally:
                for monitor in monitors:
                    monitor.stop()


class _RankMonitor(threading.Thread):
    """Starts the process of one rank, and ends the whole run if that process fails.

    Otherwise the main process would wait for it until the collective timeout.
    """

    def __init__(self, run: RunContext[Spec], rank: int, rendezvous_dir: Path) -> None:
        super().__init__(daemon=True)
        arguments: list[object] = ["run", rendezvous_dir / "spec.json", "--json"]
        arguments += ["--out", run.folder.root, "--pins", rendezvous_dir / "pins.json"]
        arguments += ["--rank", rank, "--rendezvous-dir", rendezvous_dir]
        if run.checkpoints.resume_from:
            arguments += ["--resume", run.checkpoints.resume_from]
        self._child = ChildProcess(arguments)
        self._run_context = run
        self._was_stopped = False
        self.start()

    def run(self) -> None:
        for _ in self._child.events():
            pass  # only the main process's events are reported
        has_failed = self._child.wait() != 0
        if has_failed and not (self._was_stopped or self._run_context.checkpoints.stop_requested):
            self._run_context.reporter.emit(Failed(message=self._child.explain_failure()))
            os._exit(1)

    def stop(self) -> None:
        self._was_stopped = True
        self._child.stop(grace_seconds=0)


def _check_gpu_count(spec: RunSpec) -> None:
    with gc_paused():
        import torch

    visible_gpus = torch.cuda.device_count()
    if visible_gpus < spec.gpus and (visible_gpus or spec.metric_device):
        raise InputError(f"this run needs {spec.gpus} GPUs, and can see {visible_gpus}")
    if not visible_gpus and (problem := describe_excess(spec.devices, os.cpu_count() or 1)):
        raise SpecError({"devices": problem})


def _init_process(spec: RunSpec, rank: int, rendezvous_dir: Path) -> None:
    """Choose this process's device, and join the process group."""
    import torch
    from torch import distributed

    from mtcore.runtime.hardware import Hardware

    if on_gpu := torch.cuda.is_available() and not gpu_fault(rank):
        torch.cuda.set_device(rank)
        if spec.metric_device:
            Hardware.separate_metric_device = torch.device("cuda", spec.devices + rank)
    else:
        torch.set_num_threads(max(torch.get_num_threads() // spec.devices, 1))
    if spec.devices > 1:
        # Use loopback only: all processes are on one host, and the sockets have no authentication.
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
