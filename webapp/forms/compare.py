"""The query of a comparison, shared by the page and the API."""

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
    run = RunsField("A run's id. Repeat the parameter for each run.")
    test = forms.CharField(
        required=False, help_text="The test set. Default: the first one that the runs share."
    )
    baseline = forms.IntegerField(
        min_value=0, required=False, help_text="The baseline, as an index into `systems`."
    )
    focus = forms.IntegerField(
        min_value=0,
        required=False,
        help_text="The system whose regressions are listed, as an index into `systems`.",
    )
    glossary = forms.ModelChoiceField(
        Dataset.objects.filter(status=Dataset.Status.READY),
        required=False,
        help_text="A dataset of terms and their translations.",
    )

    def report(self) -> Report:
        if not self.is_valid():
            raise InputError(
                "; ".join(f"{name}: {messages[0]}" for name, messages in self.errors.items())
            )
        options = dict(self.cleaned_data)
        return compare(list(options.pop("run")), **options)
