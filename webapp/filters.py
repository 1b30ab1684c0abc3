"""Filters that the pages and the API share."""

from typing import Any

import django_filters as filters
from django.db.models import QuerySet
from django.forms import HiddenInput

from jobs.models import Correction, Run, Sweep, Translation
from jobs.models.base import MAX_ID, Status
from mtcore.core.search import MAX_QUERY_LENGTH, caseless_pattern, fold
from mtcore.core.segments import SEVERITIES
from mtcore.methods import METHODS

_WORST_SEVERITY_CHOICES = [
    *((name, f"Worst error: {name}") for name in reversed(SEVERITIES)),
    ("none", "No errors"),
    ("unscored", "Not scored"),
]


class _SearchFilter(filters.CharFilter):
    def __init__(self, field_name: str | None = None, **options: Any) -> None:
        super().__init__(
            field_name, "regex", label="Search", max_length=MAX_QUERY_LENGTH, **options
        )

    def filter(self, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        return super().filter(rows, caseless_pattern(text or ""))


class RunFilter(filters.FilterSet):
    q = _SearchFilter("name")
    status = filters.ChoiceFilter(choices=Status.choices, empty_label="Any", label="State")
    method = filters.ChoiceFilter(
        "spec__method",
        choices=[(name, spec.title) for name, spec in METHODS.items()],
        empty_label="Any",
        label="Method",
    )
    sweep = filters.NumberFilter("sweep_id", min_value=0, max_value=MAX_ID, widget=HiddenInput)

    class Meta:
        model = Run
        fields: list[str] = []


class SweepFilter(filters.FilterSet):
    q = _SearchFilter("name")

    class Meta:
        model = Sweep
        fields: list[str] = []


class CorrectionFilter(filters.FilterSet):
    author = filters.CharFilter(label="Author")
    source_lang = filters.CharFilter(label="Source language")
    target_lang = filters.CharFilter(label="Target language")
    run = filters.NumberFilter("run_id", min_value=0, max_value=MAX_ID, widget=HiddenInput)

    class Meta:
        model = Correction
        fields: list[str] = []


class TranslationFilter(filters.FilterSet):
    test = filters.NumberFilter(label="Test set", min_value=0, max_value=10_000)
    q = _SearchFilter(method="search")
    base = filters.ChoiceFilter(
        "base_worst", choices=_WORST_SEVERITY_CHOICES, empty_label="Any", label="Base"
    )
    tuned = filters.ChoiceFilter(
        "tuned_worst", choices=_WORST_SEVERITY_CHOICES, empty_label="Any", label="Tuned"
    )
    sort = filters.ChoiceFilter(
        method="order",
        choices=[("gain", "Largest gain first"), ("loss", "Largest loss first")],
        empty_label="File order",
        label="Sort",
    )

    class Meta:
        model = Translation
        fields: list[str] = []

    def search(self, rows: QuerySet[Translation], name: str, text: str) -> QuerySet[Translation]:
        # The stored text is case-folded, so only the forms of "i" need the slower pattern.
        pieces = fold(text).split("i")
        # The condition on `number` makes SQLite read rows in order, which is three times as fast.
        rows = rows.filter(number__gt=0, text__contains=max(pieces, key=len))
        return rows.filter(text__regex=caseless_pattern(text)) if len(pieces) > 1 else rows

    def order(self, rows: QuerySet[Translation], name: str, sort: str) -> QuerySet[Translation]:
        return rows.order_by(*(["-gain", "-number"] if sort == "gain" else ["gain", "number"]))
