"""The form for a new blind evaluation, shared by the page and the API."""

from django import forms
from django.contrib.auth.models import User

from jobs.models import Evaluation
from jobs.services import human_evaluations
from jobs.services.comparisons import load_shared_test
from mtcore.core.errors import InputError
from webapp.forms.compare import RunsField
from webapp.forms.datasets import AnyNamesField

_DEFAULT_SEGMENTS = 100


class _IntegerField(forms.IntegerField):
    json_type = "integer"


class EvaluationForm(forms.Form):
    run = RunsField("The runs' ids.")
    test = forms.CharField(
        required=False, help_text="The test set. Default: the first one that the runs share."
    )
    systems = AnyNamesField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="System names, as in a comparison. The first is the baseline. Default: all.",
    )
    kind = forms.ChoiceField(choices=Evaluation.Kind.choices)
    segments = _IntegerField(
        min_value=1,
        max_value=2000,
        initial=_DEFAULT_SEGMENTS,
        required=False,
        help_text="The number of segments to sample at random.",
    )
    name = forms.CharField(max_length=200, required=False, help_text="Optional.")

    def save(self, owner: User) -> Evaluation:
        values = self.cleaned_data
        shared_test = load_shared_test(list(values["run"]), values["test"])
        systems = {system.name: system for system in shared_test.systems}
        names = values["systems"] or list(systems)
        if unknown := set(names) - systems.keys():
            raise InputError(
                f"there is no system {min(unknown)!r}; choose from {', '.join(systems)}"
            )
        direction = systems[names[0]].direction
        texts = {name: list(systems[name].translations()) for name in names}
        size = values["segments"] or _DEFAULT_SEGMENTS
        return human_evaluations.create(
            owner, values["name"], values["kind"], size, direction, texts
        )
