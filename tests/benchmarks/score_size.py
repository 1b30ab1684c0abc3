"""Measures `score` on generated test sets: python -m tests.benchmarks.score_size 10000 100000

It fails if the peak memory is over the limit, or if the time for each segment grows with their
number. Each size runs `python -m mtcore` in a new process, with an empty cache.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.import_size import make_vocabularies, peak_megabytes, sample_ranks

MAX_MEGABYTES = 600
MAX_SLOWDOWN = 1.5  # of the CPU time for each segment, from the first size to the last
ERROR_RATE = 0.3


def write_files(folder, segment_count):
    """The system translates word for word, and gets some of the words wrong."""
    rng = random.Random(0)
    english, german = make_vocabularies(rng)
    with (
        (folder / "test.tsv").open("w", encoding="utf-8") as test,
        (folder / "system.txt").open("w", encoding="utf-8") as system,
    ):
        print("en\tde", file=test)
        for _ in range(segment_count):
            ranks = sample_ranks(rng)
            source, reference = ([words[rank] for rank in ranks] for words in (english, german))
            print(" ".join(source), " ".join(reference), sep="\t", file=test)
            output = (rng.choice(german) if rng.random() < ERROR_RATE else w for w in reference)
            print(*output, file=system)
    spec = {"method": "score", "source_lang": "en", "target_lang": "de"}
    spec |= {"test": [str(folder / "test.tsv")], "systems": {"A": str(folder / "system.txt")}}
    (folder / "spec.json").write_text(json.dumps(spec))


def measure(segment_count):
    """Returns CPU seconds and peak memory in MB."""
    with TemporaryDirectory() as temp_dir:
        folder = Path(temp_dir)
        write_files(folder, segment_count)
        process = subprocess.Popen(
            [sys.executable, "-m", "mtcore", "run", folder / "spec.json", "--out", folder / "out"],
            env=os.environ | {"ERRATA_HOME": temp_dir},
            stdout=subprocess.DEVNULL,
        )
        _, _, usage = os.wait4(process.pid, 0)
        results = json.loads((folder / "out/results.json").read_text())
    assert {result["segments"] for result in results} == {segment_count}
    return usage.ru_utime + usage.ru_stime, peak_megabytes(usage)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segments", type=int, nargs="+")
    print(f"{'segments':>10} {'CPU s':>8} {'ms each':>8} {'peak RSS MB':>12}")
    milliseconds = []
    for count in sorted(parser.parse_args().segments):
        seconds, megabytes = measure(count)
        milliseconds.append(1000 * seconds / count)
        print(f"{count:10,} {seconds:8.1f} {milliseconds[-1]:8.2f} {megabytes:12.0f}", flush=True)
        if megabytes > MAX_MEGABYTES:
            sys.exit(f"The peak memory is over {MAX_MEGABYTES} MB.")
    if milliseconds[-1] > MAX_SLOWDOWN * milliseconds[0]:
        sys.exit("The time grows faster than the number of segments.")


if __name__ == "__main__":
    main()
