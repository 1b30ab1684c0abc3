"""The page and the API both take their query from this."""

from typing import Any

from django import forms

from jobs.models import Dataset, Run
from jobs.models.base import MAX_ID
from jobs.services.comparisons import Report, compare
from mtcore.core.errors import InputError


class RunsField(forms.ModelMultipleChoiceField):
    def __init__(self, help_text: str) -> None:
        super().__init__(Run.objects.order_by("pk"), help_text=help_text)

    def clean(self, value: Any) -> Any:
        if isinstance(value, list):
            value = [forms.IntegerField(min_value=0, max_value=MAX_ID).clean(pk) for pk in value]
        return super().clean(value)


class CompareForm(forms.Form):
    run = RunsField("Once for each run.")
    test = forms.CharField(required=False, help_text="By default, the first that they share.")
    baseline = forms.IntegerField(min_value=0, required=False, help_text="A place in `systems`.")
    focus = forms.IntegerField(min_value=0, required=False, help_text="Whose regressions to list.")
    glossary = forms.ModelChoiceField(
        Dataset.objects.filter(status=Dataset.Status.READY),
        required=False,
        help_text="A dataset of terms and their translations.",
    )

    def report(self) -> Report:
        if not self.is_valid():
            raise InputError("; ".join(f"{name}: {why[0]}" for name, why in self.errors.items()))
        given = dict(self.cleaned_data)
        return compare(list(given.pop("run")), **given)
