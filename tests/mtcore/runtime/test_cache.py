"""The disk cache."""

import os

from mtcore.runtime.cache import Cache


def test_pruning_deletes_the_least_recently_used_entries_except_those_of_unfinished_runs(tmp_path):
    cache = Cache(tmp_path / "cache")
    unfinished_run = Cache(tmp_path / "cache", in_use_file=tmp_path / "in-use")

    def cached_keys():
        return "".join(key for key in "abcd" if cache.path(key, ".json").exists())

    for last_used, key in enumerate("abcd"):
        (unfinished_run if key == "a" else cache).get_or_compute(key, str, lambda: "x" * 98)
        for file in cache.root.glob(cache.path(key, ".*").name):
            os.utime(file, (last_used, last_used))
    assert cache.get_or_compute("b", str, str) == ("x" * 98, True)
    cache.prune(300)
    assert cached_keys() == "abd"
    cache.prune(0)
    assert cached_keys() == "a"
    unfinished_run.release()
    cache.prune(0)
    assert cached_keys() == ""
