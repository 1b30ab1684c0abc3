"""Measures the import of a generated TMX: python tests/benchmarks/import_size.py 100000 1000000

Each step runs in a new process, so that its peak memory is measured separately. The files take
about 0.8 GB for each million pairs, in the system's temporary folder.
"""

import argparse
import multiprocessing
import random
import resource
import string
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[2]))

TMX_UNIT = """<tu tuid="{number}" creationdate="20240101T120000Z" creationid="translator">
  <prop type="x-project">Manual</prop>
  <tuv xml:lang="en-GB"><seg>{source}</seg></tuv>
  <tuv xml:lang="de-DE"><seg>{target}</seg></tuv>
</tu>
"""
BOLD = '<bpt i="1">&lt;b&gt;</bpt>{}<ept i="1">&lt;/b&gt;</ept>'


def make_vocabularies(rng):
    """The words of the source language, and their translations."""
    return [
        ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(20_000)]
        for letters in (string.ascii_lowercase, string.ascii_lowercase + "äöüß")
    ]


def sample_ranks(rng):
    """A sentence of 5 to 30 words, whose frequencies follow Zipf's law."""
    return [int(20_000 ** rng.random()) - 1 for _ in range(rng.randint(5, 30))]


def peak_megabytes(usage):
    return usage.ru_maxrss / 1e6 * (1 if sys.platform == "darwin" else 1024)


def write_tmx(path, pair_count):
    """Writes sentences that are translated word for word. One in five has inline codes."""
    rng = random.Random(0)
    vocabularies = make_vocabularies(rng)
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4"><header/><body>\n')
        for number in range(pair_count):
            ranks = sample_ranks(rng)
            source, target = (" ".join([words[rank] for rank in ranks]) for words in vocabularies)
            if number % 5 == 0:
                source, target = BOLD.format(source), BOLD.format(target)
            file.write(TMX_UNIT.format(number=number, source=source, target=target))
        file.write("</body></tmx>\n")


def measure(step, folder, pair_count):
    """Returns wall seconds, CPU seconds and peak memory in MB."""
    from mtcore.core.languages import Direction
    from mtcore.data.corpus import Corpus

    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    path = folder / "corpus.arrow"
    if step == "import":
        from mtcore.data.importer import import_corpus

        assert (
            import_corpus([folder / "memory.tmx"], path, Direction("en", "de")).segments
            == pair_count
        )
    elif step == "leakage":
        from mtcore.data.leakage import find_sources

        corpus = Corpus(path)
        sources = [segment.source for segment in corpus[:2000]]
        assert len(find_sources(corpus, sources)) >= len(sources)
    elif step == "search":
        Corpus(path).search("Größe")
    elif step == "checks":
        from mtcore.data.checks import check_corpus

        check_corpus(Corpus(path))
    else:
        from mtcore.data.split import split_corpus

        split_corpus(Corpus(path), {part: folder / part for part in ("train", "dev", "test")})
    megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return time.perf_counter() - wall_start, time.process_time() - cpu_start, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=int, nargs="+")
    parser.add_argument(
        "--all", action="store_true", help="also measure search, leakage, checks and split"
    )
    arguments = parser.parse_args()
    steps = ["import", *(["search", "leakage", "checks", "split"] if arguments.all else [])]
    print(f"{'pairs':>12} {'TMX MB':>8} {'step':>8} {'wall s':>8} {'CPU s':>8} {'peak RSS MB':>12}")
    for pair_count in arguments.pairs:
        with TemporaryDirectory() as temp_dir:
            folder = Path(temp_dir)
            write_tmx(folder / "memory.tmx", pair_count)
            size = (folder / "memory.tmx").stat().st_size / 1e6
            for step in steps:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    wall, cpu, peak = pool.submit(measure, step, folder, pair_count).result()
                print(f"{pair_count:12,} {size:8.0f} {step:>8} {wall:8.1f} {cpu:8.1f} {peak:12.0f}")


if __name__ == "__main__":
    main()
