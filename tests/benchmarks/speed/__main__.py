"""`make bench`: times Errata and each peer in turn, and prints the table in docs/performance.md.

    python -m tests.benchmarks.speed OUT [--tuning] [ROW ...]

Each side of a row runs in a separate process, so that its peak memory can be measured. The code was
tuned on the `--tuning` data. The published figures come from other sentences.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

from tests.benchmarks.speed.workload import SETS
from tests.support import official_comet

OLD_DATASETS = "datasets==5.0.1 fsspec==2026.6.0"  # later releases need a newer huggingface-hub
# Each peer's packages come first on its path. The rest, such as torch, are ours.
PACKAGES = {
    "mbrs": "mbrs==0.1.8 fastchrf==0.2.1 bleurt-pytorch bert-score simple-parsing docstring-parser "
    "matplotlib<3.11 contourpy<1.3.4 cycler fonttools kiwisolver pillow pyparsing",
    "fastchrf": "fastchrf==0.2.1",
    "trl-0.28": f"trl==0.28.0 fastchrf==0.2.1 {OLD_DATASETS}",
    "trl-0.11": f"trl==0.11.4 tyro docstring-parser typeguard shtab {OLD_DATASETS}",
}
ON_TRANSFORMERS_4 = {"mbrs", "comet", "trl-0.28", "trl-0.11"}  # they do not run on 5
# Row: its title, the peer, the peer's packages, and the ratio to reach.
ROWS = {
    "sample8": ("8 samples, t5-small", "`generate`", None, 4),
    "sample32": ("32 samples", "`generate`", None, 4),
    "sample_lm": ("8 samples, SmolLM2, two-shot", "`generate`", None, 3),
    "beam": ("Beam 4, fp32", "`generate`", None, 2.5),
    "chrf": ("MBR with chrF, 32 samples", "fastchrf", "fastchrf", 3),
    "mbr": ("MBR decoding, whole command", "`generate` + fastchrf", "fastchrf", 2.5),
    "comet": ("MBR with COMET", "mbrs", "mbrs", 1),
    "bleurt": ("MBR with BLEURT", "mbrs", "mbrs", 1),
    "xcomet": ("xCOMET spans, batches of 16", "`predict`", "comet", 1),
    "dpo": ("DPO, t5-small", "TRL 0.28", "trl-0.28", 3),
    "dpo_lm": ("DPO, SmolLM2", "Current TRL", None, 3),
    "ppo": ("A PPO step with its rollouts", "TRL 0.11.4", "trl-0.11", 2.5),
    "job": ("Whole DPO-MBR job", "`generate` + fastchrf + TRL", "trl-0.28", 3),
}
WHOLE_PROCESS_ROWS = ("mbr", "job")  # these count the process's start, imports and all


def run_module(out, module, *arguments, packages=None):
    path = [Path(__file__).parents[3]]
    if PACKAGES.get(packages):
        path.append(out / "peers" / packages)
        if not path[-1].exists():
            install = [
                "install",
                "-q",
                "--no-deps",
                "--target",
                path[-1],
                *PACKAGES[packages].split(),
            ]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    if packages in ON_TRANSFORMERS_4:
        path.append(official_comet.packages())
    shutil.rmtree(out / "scratch", ignore_errors=True)
    (out / "scratch").mkdir()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "ERRATA_HOME": str(out / "scratch"),
        "BENCH_RESULT": str(out / "scratch" / "result.json"),
    }
    command = [sys.executable, "-m", f"tests.benchmarks.speed.{module}", *arguments]
    with (out / "log.txt").open("a") as log:
        started = time.perf_counter()
        subprocess.run(command, cwd=out, env=environment, stdout=log, stderr=log, check=True)
    return time.perf_counter() - started


def measure(out, side, row, packages=None):
    results = {}
    for names in [[name] for name in SETS] if row in WHOLE_PROCESS_ROWS else [SETS]:
        wall = run_module(out, side, row, *names, packages=packages)
        results |= json.loads((out / "scratch" / "result.json").read_text())
        if row in WHOLE_PROCESS_ROWS:
            item = results[names[0]]
            for key in {"seconds", "ctranslate2"} & set(item):
                item[key] += wall - item["inside"]
    return results


def product_rates():
    """The best rate of a large matrix product, in fp32 and in bf16."""
    import torch

    def rate(dtype):
        a = torch.randn(1024, 1024).to(dtype)
        packed, times = torch.ops.mkldnn._reorder_linear_weight(a, 1024), []
        for _ in range(30):
            started = time.perf_counter()
            torch.ops.mkldnn._linear_pointwise(a, packed, None, "none", [], "")
            times.append(time.perf_counter() - started)
        return 2 * 1024**3 / min(times)

    half = torch.cpu.get_capabilities().get("avx512_bf16")
    return rate(torch.float32), rate(torch.bfloat16) if half else 0


def print_row(title, peer, target, ours, theirs, rates, key="seconds"):
    cells = [
        f"**{theirs[name][key] / ours[name]['seconds']:.1f}x** "
        f"({ours[name]['seconds']:.3g} s, {theirs[name][key]:.3g} s)"
        for name in SETS
    ]
    peaks = ", ".join(
        f"{max(item['peak'] for item in side.values()):,.0f}" for side in (ours, theirs)
    )
    shares = [
        item["flops"] / item["seconds"] / rates[item["half"]]
        for item in ours.values()
        if "flops" in item
    ]
    share = f"{fmean(shares):.0%}" if shares else ""
    print(
        "", title, peer, target and f"{target:g}x", *cells, peaks, share, "", sep=" | ", flush=True
    )


def main(out, *arguments):
    out, rates = Path(out).resolve(), product_rates()
    out.mkdir(parents=True, exist_ok=True)
    run_module(out, "prepare", *arguments)
    print(f"Matrix products: {rates[0] / 1e9:.0f} GFLOP/s in fp32, {rates[1] / 1e9:.0f} in bf16\n")
    print("| Work | Peer | Target | Chat | News | Peak MB | Share |", "|---" * 7 + "|", sep="\n")
    for row in [row for row in arguments if row in ROWS] or ROWS:
        title, peer, packages, target = ROWS[row]
        ours, theirs = measure(out, "ours", row), measure(out, "peers", row, packages)
        (out / f"result-{row}.json").write_text(json.dumps({"ours": ours, "peer": theirs}))
        print_row(title, peer, target, ours, theirs, rates)
        if row == "job":
            print_row(
                "", "CTranslate2 int8 + fastchrf + TRL", 2, ours, theirs, rates, "ctranslate2"
            )
        elif row in ("sample8", "sample32", "beam"):
            ctranslate2_results = measure(out, "peers", f"{row}-ctranslate2")
            print_row(
                "",
                f"CTranslate2 {'fp32' if row == 'beam' else 'int8'}",
                "",
                ours,
                ctranslate2_results,
                rates,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
