"""What both sides of the benchmark are given. It imports neither of them."""

import gc
import json
import os
import re
import sys
import time
from pathlib import Path

T5, LM = "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
PREFIX = "translate English to German: "
SHOTS = [
    ("The meeting starts at nine.", "Die Besprechung beginnt um neun."),
    ("Please close the door behind you.", "Bitte schließen Sie die Tür hinter sich."),
]
INSTRUCTION = "Translate this text from English to German. Reply with the translation only.\n\n"
MAX_TOKENS, LM_TOKENS, TEMPERATURE = 128, 48, 0.7
SETS = ("chat", "news")
# Sources of each set, for each row.
SIZES = {
    "sample8": (64, 32),
    "sample32": (16, 8),
    "sample_lm": (8, 4),
    "beam": (96, 32),
    "chrf": (64, 32),
    "mbr": (250, 250),
    "comet": (24, 12),
    "bleurt": (6, 2),
    "xcomet": (32, 16),
    "dpo": (64, 32),
    "dpo_lm": (8, 8),
    "ppo": (112, 64),
    "job": (256, 112),
}
JOB_TEST = (48, 16)


def rows(name, row):
    """The first segments of a set: `source`, `reference`, and for some `samples` and `pairs`."""
    return json.loads(Path(f"{name}.json").read_text())[: SIZES[row][SETS.index(name)]]


def job_test(name):
    return json.loads(Path(f"{name}.json").read_text())[-JOB_TEST[SETS.index(name)] :]


def turns(source):
    messages = [text for shown, translation in SHOTS for text in (INSTRUCTION + shown, translation)]
    return [
        {"role": "assistant" if index % 2 else "user", "content": text}
        for index, text in enumerate([*messages, INSTRUCTION + source])
    ]


def step_seconds(ends):
    """The mean, after a first step that also sets up the optimiser."""
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main(functions):
    """`ROW SET…`. A row's function sets up and returns the work; only that is timed."""
    row, results = sys.argv[1], {}
    for name in sys.argv[2:]:
        work = functions[row](name)
        started = time.perf_counter()
        details = work()
        seconds = time.perf_counter() - started
        results[name] = {"seconds": seconds, "inside": seconds, "peak": peak_megabytes()}
        results[name] |= details if isinstance(details, dict) else {}
        del work, details
        gc.collect()  # or the next set's peak would include this one's model
    Path(os.environ["BENCH_RESULT"]).write_text(json.dumps(results))
