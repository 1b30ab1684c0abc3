"""Filters that the pages and the API share."""

import django_filters as filters
from django.db.models import QuerySet
from django.forms import HiddenInput

from jobs.models import Correction, Run, Sweep, Translation
from jobs.models.base import MAX_ID, Status
from mtcore.core.segments import SEVERITIES
from mtcore.methods import METHODS

_WORST_SEVERITY_CHOICES = [
    *((name, f"Worst error: {name}") for name in reversed(SEVERITIES)),
    ("none", "No errors"),
    ("unscored", "Not scored"),
]


class RunFilter(filters.FilterSet):
    q = filters.CharFilter("name", "icontains", label="Search")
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
    q = filters.CharFilter("name", "icontains", label="Search")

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
    q = filters.CharFilter(method="search", label="Search")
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
        # The condition on `number` makes SQLite read rows in order, which is three times as fast.
        return rows.filter(number__gt=0, text__contains=text.casefold())

    def order(self, rows: QuerySet[Translation], name: str, sort: str) -> QuerySet[Translation]:
        return rows.order_by(*(["-gain", "-number"] if sort == "gain" else ["gain", "number"]))
