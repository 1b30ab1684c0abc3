"""`make gpu-check`: everything that needs a GPU, with no network.

    python -m tests.gpu [--device cuda|cpu|simulated] [WORD ...]

It holds every method and metric against the CPU, and then times the device. With words, it runs
only the parts whose names have one. On `cpu` the timed models are tiny; `simulated` counts waits.
"""

import argparse
import os
import sys
import time
import traceback
import warnings
from tempfile import TemporaryDirectory

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

from mtcore.runtime.gpu import gpu_fault
from mtcore.runtime.imports import large_imports


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu")
    parser.add_argument("--device", choices=["cuda", "cpu", "simulated"], default="cuda")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    if options.device == "cuda" and (fault := gpu_fault()):
        sys.exit(f"There is no GPU to check: {fault}.")
    warnings.simplefilter("ignore")

    with large_imports():
        import torch
        import transformers

        from tests.gpu import checks, simulated, timing, waits
        from tests.gpu.runs import Runs

    def print_times(runs, device):
        size = timing.FULL if device.type == "cuda" else timing.TINY
        for line in timing.rows(runs, device, size):
            print(line, flush=True)

    parts = checks.all_checks()
    if options.device == "simulated":
        device, parts = simulated.install(), parts | waits.all_checks()
    else:
        device, parts = torch.device(options.device), parts | {"timing": print_times}
    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(f"{name}, torch {torch.__version__}, transformers {transformers.__version__}")

    failed, started = [], time.perf_counter()
    with TemporaryDirectory() as root:
        runs = Runs(root)
        for title, part in parts.items():
            if options.words and not any(word in title for word in options.words):
                continue
            began = time.perf_counter()
            try:
                part(runs, device)
            except Exception:  # the others still run, since time on a GPU is scarce
                failed.append(title)
                traceback.print_exc(file=sys.stdout)
            state = "FAILED" if title in failed else "passed"
            print(f"{state}: {title} ({time.perf_counter() - began:.1f} s)", flush=True)
    print(f"{len(failed)} failed, in {time.perf_counter() - started:.0f} s")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
