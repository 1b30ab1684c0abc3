"""The GPUs and memory of this host, found without loading torch."""

import os
import subprocess

import psutil
from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

from mtcore.runtime import processes

_MIB = 2**20
_CHECK_SECONDS = 300  # the first import of torch from a network disk is slow


class Device(TypedDict):
    id: str
    name: str
    total: int  # bytes; 0 if it is not known
    used: int


def host_memory() -> Device:
    found = psutil.virtual_memory()
    return Device(id="cpu", name="CPU", total=found.total, used=found.total - found.available)


def visible_gpus() -> list[Device]:
    """Those that CUDA_VISIBLE_DEVICES allows, in its order."""
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed == "":
        return []
    query = ["--query-gpu=uuid,memory.total,memory.used,name", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.check_output(["nvidia-smi", *query], text=True, timeout=20).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    found = [
        Device(id=uuid, name=name, total=_bytes(total), used=_bytes(used))
        for uuid, total, used, name in (line.split(", ", 3) for line in lines)
    ]
    if allowed is None:
        return found
    chosen = []
    for name in map(str.strip, allowed.split(",")):
        if name.startswith("MIG-"):
            chosen.append(Device(id=name, name="MIG slice", total=0, used=0))
        chosen += [
            gpu
            for index, gpu in enumerate(found)
            if name == str(index) or (name.startswith("GPU-") and gpu["id"].startswith(name))
        ]
    return chosen


def find_gpu_fault() -> str:
    """Why torch cannot use the visible GPUs; empty if it can. A child process asks torch."""
    try:
        done = subprocess.run(
            processes.python_command("mtcore.runtime.gpu"),
            capture_output=True,
            text=True,
            timeout=_CHECK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"the GPU did not answer torch within {_CHECK_SECONDS} seconds"
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        return f"torch ended with status {done.returncode} when it tried the GPU: {last_line}"
    return done.stdout.strip()


def _bytes(mebibytes: str) -> int:
    return int(mebibytes) * _MIB if mebibytes.isdecimal() else 0
