"""Recognises a dataset that holds the translations of an outside system."""

from jobs.models import Dataset, Run
from mtcore.data.language_id import MIN_BYTES


def is_system_output(dataset: Dataset) -> bool:
    """An upload does not say what it is for, so this goes by its use, or else by its language."""
    runs = Run.objects.filter(datasets=dataset)
    if runs.exclude(spec__method="score").exists():
        return False
    if tests := list(runs.values_list("spec__test", flat=True)):
        return all(dataset.pk not in test for test in tests)
    return not (dataset.has_references or dataset.ratings) and _is_in_another_language(dataset)


def _is_in_another_language(dataset: Dataset) -> bool:
    """Whether most of the rows that are long enough to tell are not in the source language."""
    if not (checks := dataset.checks):
        return False
    long_rows = sum(row.sources for row in checks.lengths if row.start >= MIN_BYTES)
    return checks.flagged["wrong_language"] > max(long_rows / 2, checks.rows / 10)
