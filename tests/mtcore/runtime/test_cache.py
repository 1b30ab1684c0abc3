import os

from mtcore.runtime.cache import Cache


def test_pruning_drops_the_least_recently_used_but_nothing_that_a_run_needs(tmp_path):
    shared, unfinished = Cache(tmp_path / "cache"), Cache(tmp_path / "cache", tmp_path / "ledger")

    def kept():
        return "".join(key for key in "abcd" if shared.path(key, ".json").exists())

    for age, key in enumerate("abcd"):
        (unfinished if key == "a" else shared).get_or_compute(key, str, lambda: "x" * 98)
        for file in shared.root.glob(shared.path(key, ".*").name):
            os.utime(file, (age, age))
    assert shared.get_or_compute("b", str, str) == ("x" * 98, True)
    shared.prune(300)
    assert kept() == "abd"
    shared.prune(0)
    assert kept() == "a"
    unfinished.release()
    shared.prune(0)
    assert kept() == ""
