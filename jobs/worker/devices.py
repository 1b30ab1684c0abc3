"""The GPUs and memory of this host, found without loading torch."""

import os
import subprocess

import psutil
from typing_extensions import TypedDict  # pydantic requires this one before Python 3.12

from mtcore.runtime import processes

_MIB = 2**20
_CHECK_TIMEOUT_SECONDS = 300  # the first import of torch from a network disk is slow


class Device(TypedDict):
    id: str
    name: str
    total: int  # bytes; 0 if it is not known
    used: int


def host_memory() -> Device:
    memory = psutil.virtual_memory()
    return Device(id="cpu", name="CPU", total=memory.total, used=memory.total - memory.available)


def visible_gpus() -> list[Device]:
    """The GPUs that CUDA_VISIBLE_DEVICES allows, in its order."""
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed == "":
        return []
    query = ["--query-gpu=uuid,memory.total,memory.used,name", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.check_output(["nvidia-smi", *query], text=True, timeout=20).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    all_gpus = [
        Device(id=uuid, name=name, total=_mib_to_bytes(total), used=_mib_to_bytes(used))
        for uuid, total, used, name in (line.split(", ", 3) for line in lines)
    ]
    if allowed is None:
        return all_gpus
    visible = []
    for name in map(str.strip, allowed.split(",")):
        if name.startswith("MIG-"):
            visible.append(Device(id=name, name="MIG slice", total=0, used=0))
        visible += [
            gpu
            for index, gpu in enumerate(all_gpus)
            if name == str(index) or (name.startswith("GPU-") and gpu["id"].startswith(name))
        ]
    return visible


def find_gpu_fault() -> str:
    """Why torch cannot use the visible GPUs, or empty if it can. A child process checks this."""
    try:
        process = subprocess.run(
            processes.python_command("mtcore.runtime.gpu"),
            capture_output=True,
            text=True,
            timeout=_CHECK_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"torch's check of the GPU did not finish within {_CHECK_TIMEOUT_SECONDS} seconds"
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        return f"torch ended with status {process.returncode} when it tried the GPU: {last_line}"
    return process.stdout.strip()


def _mib_to_bytes(mebibytes: str) -> int:
    return int(mebibytes) * _MIB if mebibytes.isdecimal() else 0
