"""The code that runs inside `errata worker` and the reaper."""
