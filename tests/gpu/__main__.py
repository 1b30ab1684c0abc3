"""`make gpu-check`: runs every check that needs a GPU. It needs no network.

    python -m tests.gpu [--device cuda|cpu|simulated] [WORD ...]

It compares every method and metric with its result on the CPU, and then times the device. If words
are given, it runs only the checks whose names contain one of them. With `cpu`, the timed models are
tiny. With `simulated`, it counts how often the host waits for the device, and times nothing.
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
from mtcore.runtime.imports import gc_paused


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu")
    parser.add_argument("--device", choices=["cuda", "cpu", "simulated"], default="cuda")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    if options.device == "cuda" and (fault := gpu_fault()):
        sys.exit(f"There is no GPU to check: {fault}.")
    warnings.simplefilter("ignore")

    with gc_paused():
        import torch
        import transformers

        from tests.gpu import checks, simulated, timing, waits
        from tests.gpu.runs import RunFactory

    def print_times(runs, device):
        workload = timing.FULL if device.type == "cuda" else timing.TINY
        for line in timing.table_lines(runs, device, workload):
            print(line, flush=True)

    checks_by_title = checks.all_checks()
    if options.device == "simulated":
        device = simulated.install()
        checks_by_title |= waits.all_checks()
    else:
        device = torch.device(options.device)
        checks_by_title["timing"] = print_times
    device_name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(f"{device_name}, torch {torch.__version__}, transformers {transformers.__version__}")

    failed = []
    started = time.perf_counter()
    with TemporaryDirectory() as root:
        runs = RunFactory(root)
        for title, check in checks_by_title.items():
            if options.words and not any(word in title for word in options.words):
                continue
            check_started = time.perf_counter()
            try:
                check(runs, device)
            except Exception:  # continue with the other checks, because GPU time is expensive
                failed.append(title)
                traceback.print_exc(file=sys.stdout)
            state = "FAILED" if title in failed else "passed"
            print(f"{state}: {title} ({time.perf_counter() - check_started:.1f} s)", flush=True)
    print(f"{len(failed)} failed, in {time.perf_counter() - started:.0f} s")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
