"""Forms that launch and schedule a run."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any, Self

from django import forms
from django.contrib.auth.models import User
from django.http import QueryDict

from jobs.models import Dataset, Run, Sweep
from jobs.models.model_kind import ANNOTATOR, model_kind_of
from jobs.services import runs
from jobs.services.resolver import ServerResolver
from mtcore.config.base import RunSpec
from mtcore.config.pins import pin
from mtcore.config.presets import PRESETS, Preset
from mtcore.config.sweeps import SweepPreset
from mtcore.core.errors import SpecError, describe_problem
from mtcore.methods import METHODS, parse_spec
from mtcore.metrics import METRICS
from mtcore.runtime.model_address import name_from_address
from webapp.forms.pydantic_fields import (
    Option,
    add_suggestions,
    flatten_values,
    is_unchanged,
    list_options,
    make_field,
    nest_values,
    widget_value,
)
from webapp.forms.run_choices import (
    STORED_MAP,
    changed_severity_maps,
    dataset_choices,
    metric_label,
    model_suggestions,
    severity_map_choices,
    trained_models,
)
from webapp.forms.run_draft import RunDraft
from webapp.presenters.labels import option_label

_LEADING_FIELDS = ["model", "train", "test", "source_lang", "target_lang"]
_ANNOTATOR_OPTION = "metric_options.annotator.model"
_SEVERITY_MAP_OPTION = "reward.severity_map"
# These take the place of faulty required values, so that the other values can be checked.
_PLACEHOLDERS: dict[str, Any] = {
    "train": 0,
    "model": "run:0",
    "source_lang": "en",
    "target_lang": "de",
}


class ScheduleForm(forms.Form):
    queue = forms.ChoiceField(
        choices=Run.Queue.choices,
        required=False,
        initial="auto",
        help_text="Automatic uses a GPU if there is one.",
    )
    priority = forms.IntegerField(
        min_value=-100,
        max_value=100,
        required=False,
        initial=0,
        help_text="A run with a higher priority starts sooner.",
    )

    def schedule(self) -> dict[str, Any]:
        values = self.cleaned_data
        return {"queue": values.get("queue") or "auto", "priority": values.get("priority") or 0}


class RunForm(ScheduleForm):
    noun = "run"
    presets: Mapping[str, Preset | SweepPreset] = PRESETS
    default_preset = "adapt"

    name = forms.CharField(max_length=200, required=False, help_text="Optional.")
    method = forms.ChoiceField(choices=[(name, spec.title) for name, spec in METHODS.items()])
    draft = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, method: str, draft: RunDraft, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.spec_class = METHODS[method]
        self.options = list_options(self.spec_class)
        self.run_draft = draft
        self.original = Run.objects.filter(pk=draft.original).first() if draft.original else None
        self._original_maps = changed_severity_maps(self.original) if self.original else {}
        self._filled = self._fill(method)
        self._shown = self._filled_widget_values()
        self.initial = self._shown | draft.typed | {"method": method, "draft": draft.dumps()}
        self.fields["method"].help_text = self.spec_class.__doc__ or ""
        choices = {
            "dataset": dataset_choices,
            "systems": dataset_choices,
            "severity_map": lambda: severity_map_choices(self._original_maps),
        }
        for option in self.options:
            field = self.fields[option.name] = make_field(option, choices)
            if isinstance(field, forms.ChoiceField) and option.name.endswith(("metric", "metrics")):
                field.choices = [
                    (name, metric_label(name) if name else label)
                    for name, label in field.widget.choices
                ]
        annotators = trained_models(ANNOTATOR)
        if "model" in self.fields:
            add_suggestions(self.fields["model"], "model", model_suggestions(model_kind_of(method)))
        if _ANNOTATOR_OPTION in self.fields:
            add_suggestions(self.fields[_ANNOTATOR_OPTION], _ANNOTATOR_OPTION, annotators)
        self._extra_essential_names = {_ANNOTATOR_OPTION} if annotators else set()
        for name in ("source_lang", "target_lang"):
            self.fields[name].widget.attrs["placeholder"] = "As in the data"

    def spec(self) -> dict[str, Any]:
        """The spec for the form's values, without the options that have their default value."""
        return self._nest(self._values())

    def switch(self, method: str, preset: str) -> Self:
        """The form for a method or a preset, with everything that the user has typed."""
        draft = self.run_draft.model_copy(deep=True)
        for name, field in self.fields.items():
            sent = self[name].data
            is_still_typed = name in draft.typed and is_unchanged(field, draft.typed[name], sent)
            if is_still_typed or (name not in ("method", "draft") and self._is_edited(name)):
                draft.typed[name] = sent
            else:
                draft.typed.pop(name, None)
        if preset in self.presets:
            draft.preset, method = preset, self.presets[preset].spec["method"]
        elif method not in METHODS:
            method = self.initial["method"]
        # An encoder cannot translate, and a translation model cannot mark errors.
        if model_kind_of(method) is not model_kind_of(self.initial["method"]):
            draft.given.pop("model", None)
            draft.preset = preset if preset in self.presets else ""
        return type(self)(method, draft)

    @property
    def selected_preset(self) -> str:
        preset = self.presets.get(self.run_draft.preset)
        is_its_method = preset and preset.spec["method"] == self.initial["method"]
        return self.run_draft.preset if is_its_method else ""

    def typed_over_preset(self) -> list[str]:
        """The labels of the fields in which the user's value stands in place of the preset's."""
        return [
            option_label(name)
            for name in self._preset_values()
            if name in self.run_draft.typed
            and name in self.fields
            and self._differs_from_filled(name, self[name].value())
        ]

    def api_request(self) -> dict[str, Any]:
        """The body of the equivalent API request."""
        request = {"spec": self.spec(), "name": self.cleaned_data.get("name", "")}
        return request | {
            name: value for name, value in self.schedule().items() if value not in ("auto", 0)
        }

    def metrics(self) -> list[str]:
        """All the metrics that are chosen in the form, even if the form has errors."""
        self.is_valid()
        names: list[object] = []
        for field_name, value in self.cleaned_data.items():
            if field_name.endswith(("metric", "metrics", "utility")):
                names += [value] if isinstance(value, str) else value or ()
        return [name for name in names if isinstance(name, str) and name in METRICS]

    def create(self, owner: User) -> Run | Sweep:
        name = self.cleaned_data["name"]
        return runs.launch(owner, name, self.spec(), self._resolver(), **self.schedule())

    def launch(self, owner: User) -> Run | Sweep | None:
        """Return None if the form is invalid, after adding each error to its field."""
        problems = {}
        try:
            if self.is_valid():
                return self.create(owner)
        except SpecError as error:
            problems = error.problems
        for path, message in (self._find_problems() | problems).items():
            name = self._field_for(path)
            self.add_error(name, describe_problem(path, message, name or ""))
        return None

    def essential_fields(self) -> list[forms.BoundField]:
        names = [option.name for option in self.options if self._is_essential(option)]
        for name in names:
            self.fields[name].label = option_label(name.removeprefix("metric_options."))
        return [
            self[name]
            for name in sorted(names, key=lambda name: [*_LEADING_FIELDS, name].index(name))
        ]

    def advanced_groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        """The fields that are not essential, grouped under headings."""
        options = [option for option in self.options if not self._is_essential(option)]
        options.sort(key=lambda option: (_heading(option) != "Training", _heading(option)))
        return [
            (heading, [self[option.name] for option in group])
            for heading, group in groupby(options, key=_heading)
        ] + [("Scheduling", [self["queue"], self["priority"]])]

    def opens_advanced(self) -> bool:
        """Whether an advanced option has an error, or a value that the user typed."""
        fields = (field for _, fields in self.advanced_groups() for field in fields)
        return any(field.errors or field.name in self.run_draft.typed for field in fields)

    def _preset_values(self) -> dict[str, Any]:
        preset = self.presets.get(self.run_draft.preset)
        return flatten_values(self.options, preset.spec) if preset else {}

    def _fill(self, method: str) -> dict[str, Any]:
        """The values that the user did not type."""
        given = self.run_draft.given
        values = {"model": model_kind_of(method).default_model} | given | self._preset_values()
        if given.get("model", "").startswith("run:"):  # a preset then trains that model further
            values["model"] = given["model"]
        return values

    def _filled_widget_values(self) -> dict[str, Any]:
        values = dict(self._filled)
        for option in self.options:
            value = values.pop(option.name, None)
            if value not in (None, option.default):  # the field shows its default by itself
                values[option.name] = widget_value(option, value)
        return values

    def _differs_from_filled(self, name: str, value: Any) -> bool:
        field = self.fields[name]
        return not is_unchanged(field, self._shown.get(name, field.initial), value)

    def _is_edited(self, name: str) -> bool:
        return self._differs_from_filled(name, self[name].data)

    def _values(self) -> dict[str, Any]:
        self.is_valid()
        values = dict(self.cleaned_data)
        # A browser changes line breaks and a field strips spaces, so an unedited value is copied.
        unedited = {
            option.name: self._filled[option.name]
            for option in self.options
            if option.name in self._filled and not self._is_edited(option.name)
        }
        if "systems" in values and "systems" not in unedited:
            values["systems"] = _name_systems(values["systems"])
        values |= unedited
        if _SEVERITY_MAP_OPTION in values:
            values[_SEVERITY_MAP_OPTION] = values[_SEVERITY_MAP_OPTION].removeprefix(STORED_MAP)
        with suppress(ValueError):  # the spec reports it
            values["model"] = name_from_address(values.get("model", ""))
        for name, language in _dataset_languages(values).items():
            values[name] = values.get(name) or language
        return values

    def _nest(self, values: dict[str, Any]) -> dict[str, Any]:
        return {"method": self.initial["method"], **nest_values(self.options, values)}

    def _first_run_spec(self, values: dict[str, Any]) -> dict[str, Any]:
        return self._nest(values)

    def _resolver(self) -> ServerResolver:
        wants_stored_map = self.data.get(_SEVERITY_MAP_OPTION, "").startswith(STORED_MAP)
        return ServerResolver({} if wants_stored_map else self._original_maps)

    def _field_for(self, path: str) -> str | None:
        return next((name for name in self.fields if f"{path}.".startswith(f"{name}.")), None)

    def _find_problems(self) -> dict[str, str]:
        """A spec is checked in stages, so a mistake hides others. Each is set aside in turn."""
        values = self._values()
        placeholders = _PLACEHOLDERS | _dataset_languages(values)
        faulty_fields: set[str | None] = set(self.errors)
        problems: dict[str, str] = {}
        while True:
            values |= {name: placeholders.get(name) for name in faulty_fields if name}
            is_parsed = False
            try:
                spec = parse_spec(self._first_run_spec(values), ids_only=True)
                is_parsed = True
                if faulty_fields:  # otherwise the launch has already made these checks
                    pin(spec, self._resolver(), by_content=False)
                return problems
            except SpecError as error:
                new_problems = {
                    path: message
                    for path, message in error.problems.items()
                    if self._field_for(path) not in faulty_fields
                }
            problems |= new_problems
            if is_parsed or not new_problems:
                return problems
            faulty_fields.update(map(self._field_for, new_problems))

    def _is_essential(self, option: Option) -> bool:
        # Sampling options are essential in DPO-MBR, but not where decoding or SFT reuses them.
        is_reused = option.group in ("decode", "mbr")
        is_marked = "x-essential" in option.schema
        return (is_marked and not is_reused) or option.name in self._extra_essential_names


def _heading(option: Option) -> str:
    if option.group:
        return option_label(option.group)
    return "General" if option.name in RunSpec.model_fields else "Training"


def _dataset_languages(values: dict[str, Any]) -> dict[str, str]:
    first_id = values.get("train") or next(iter(values.get("test") or ()), 0)
    if dataset := Dataset.objects.filter(pk=first_id).first():
        return {"source_lang": dataset.source_lang, "target_lang": dataset.target_lang}
    return {}


def _name_systems(items: list[Any]) -> dict[str, int]:
    """A system with no name takes its dataset's. A name that is repeated gains the dataset's id."""
    named = [(item["name"], item["data"]) for item in items if isinstance(item, dict)]
    unnamed = Dataset.objects.filter(pk__in=[item for item in items if isinstance(item, int)])
    named += unnamed.order_by("pk").values_list("name", "pk")
    name_counts = Counter(name for name, _ in named)
    return {name + (f" ({pk})" if name_counts[name] > 1 else ""): pk for name, pk in named}
