"""The page and the API both take their fields from this."""

from django import forms
from django.contrib.auth.models import User

from jobs.models import Evaluation
from jobs.services import human_evaluations
from jobs.services.comparisons import load_shared_test
from mtcore.core.errors import InputError
from webapp.forms.compare import RunsField
from webapp.forms.datasets import AnyNamesField


class _Integer(forms.IntegerField):
    json_type = "integer"


class EvaluationForm(forms.Form):
    run = RunsField("The runs' ids.")
    test = forms.CharField(required=False, help_text="By default, the first that they share.")
    systems = AnyNamesField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="As a comparison names them; the first is the baseline. By default, all.",
    )
    kind = forms.ChoiceField(choices=Evaluation.Kind.choices)
    segments = _Integer(
        min_value=1, max_value=2000, initial=100, required=False, help_text="Drawn at random."
    )
    name = forms.CharField(max_length=200, required=False, help_text="Optional.")

    def save(self, owner: User) -> Evaluation:
        given = self.cleaned_data
        found = {
            one.name: one for one in load_shared_test(list(given["run"]), given["test"]).systems
        }
        chosen = given["systems"] or list(found)
        if unknown := set(chosen) - found.keys():
            raise InputError(f"there is no system {min(unknown)!r}; choose from {', '.join(found)}")
        direction = found[chosen[0]].rows([1])[1].segment.direction
        texts = {name: list(found[name].translations()) for name in chosen}
        size = given["segments"] or 100
        return human_evaluations.create(owner, given["name"], given["kind"], size, direction, texts)
