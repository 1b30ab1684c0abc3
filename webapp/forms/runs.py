from collections.abc import Mapping
from itertools import groupby
from typing import Any

from django import forms
from django.contrib.auth.models import User

from jobs.models import Dataset, Run, SeverityMap, Sweep
from jobs.models.base import Status
from jobs.models.model_kind import ANNOTATOR, TRANSLATION_MODEL, ModelKind, model_kind_of
from jobs.services import runs
from jobs.services.resolver import local_models
from mtcore.config.base import RunSpec
from mtcore.config.presets import PRESETS, Preset
from mtcore.config.sweeps import SweepPreset
from mtcore.core.errors import SpecError
from mtcore.methods import METHODS
from mtcore.metrics import METRICS
from webapp.forms.pydantic_fields import (
    Choices,
    Option,
    add_suggestions,
    flatten_values,
    list_options,
    make_field,
    nest_values,
)
from webapp.presenters.labels import option_label

_FIRST = ["model", "train", "test", "source_lang", "target_lang"]
_ANNOTATOR_OPTION = "metric_options.annotator.model"
_HUB_MODELS = {
    TRANSLATION_MODEL: [
        ("google-t5/t5-small", "English to German, French or Romanian; small enough for a CPU"),
        ("Helsinki-NLP/opus-mt-en-de", "Marian has a model for most language pairs"),
        ("facebook/m2m100_418M", "100 languages"),
        ("facebook/nllb-200-distilled-600M", "200 languages; non-commercial"),
        ("google/gemma-2-2b-it", "A chat model; gated"),
    ],
    ANNOTATOR: [
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "Small enough for a CPU"),
        ("FacebookAI/xlm-roberta-base", "100 languages"),
        ("FacebookAI/xlm-roberta-large", "100 languages; needs a GPU"),
    ],
}


class ScheduleForm(forms.Form):
    queue = forms.ChoiceField(
        choices=Run.Queue.choices, required=False, help_text="Automatic is a GPU, if there is one."
    )
    priority = forms.IntegerField(
        min_value=-100, max_value=100, required=False, initial=0, help_text="Higher starts sooner."
    )

    def schedule(self) -> dict[str, Any]:
        given = self.cleaned_data
        return {"queue": given.get("queue") or "auto", "priority": given.get("priority") or 0}


class RunForm(ScheduleForm):
    noun = "run"
    presets: Mapping[str, Preset | SweepPreset] = PRESETS
    default_preset = "adapt"

    name = forms.CharField(max_length=200, required=False, help_text="Optional.")
    method = forms.ChoiceField(choices=[(name, spec.title) for name, spec in METHODS.items()])

    def __init__(self, method: str, data: Any = None, spec: dict[str, Any] | None = None) -> None:
        self.spec_class = METHODS[method]
        self.options = list_options(self.spec_class)
        super().__init__(
            data, initial={"method": method, **flatten_values(self.options, spec or {})}
        )
        self.fields["method"].help_text = self.spec_class.__doc__ or ""
        choices = {"dataset": _datasets, "systems": _datasets, "severity_map": _severity_maps}
        for option in self.options:
            field = self.fields[option.name] = make_field(option, choices)
            if isinstance(field, forms.ChoiceField) and option.name.endswith(("metric", "metrics")):
                field.choices = [
                    (name, _metric_label(name) if name else label)
                    for name, label in field.widget.choices
                ]
        annotators = _trained_models(ANNOTATOR)
        if "model" in self.fields:
            add_suggestions(
                self.fields["model"], "model", _model_suggestions(model_kind_of(method))
            )
        if _ANNOTATOR_OPTION in self.fields:
            add_suggestions(self.fields[_ANNOTATOR_OPTION], _ANNOTATOR_OPTION, annotators)
        self._promoted = {_ANNOTATOR_OPTION} if annotators else set()
        for name in ("source_lang", "target_lang"):
            self.fields[name].widget.attrs["placeholder"] = "As in the data"

    def spec(self) -> dict[str, Any]:
        """The shortest spec that says what the form says."""
        self.is_valid()
        values = dict(self.cleaned_data)
        first = values.get("train") or next(iter(values.get("test") or ()), 0)
        if dataset := Dataset.objects.filter(pk=first).first():
            for name in ("source_lang", "target_lang"):
                values[name] = values.get(name) or getattr(dataset, name)
        if "systems" in values:
            chosen = list(Dataset.objects.filter(pk__in=values["systems"]).order_by("pk"))
            names = [each.name for each in chosen]
            values["systems"] = {
                each.name + f" ({each.pk})" * (names.count(each.name) > 1): each.pk
                for each in chosen
            }
        return {"method": self.initial["method"], **nest_values(self.options, values)}

    def api_request(self) -> dict[str, Any]:
        """What the API would be sent."""
        request = {"spec": self.spec(), "name": self.cleaned_data.get("name", "")}
        return request | {k: v for k, v in self.schedule().items() if v not in ("auto", 0)}

    def metrics(self) -> list[str]:
        """All that the form names, even while it has errors."""
        self.is_valid()
        given = [
            v
            for name, v in self.cleaned_data.items()
            if name.endswith(("metric", "metrics", "utility"))
        ]
        names = (
            name for value in given for name in ([value] if isinstance(value, str) else value or ())
        )
        return [name for name in names if isinstance(name, str) and name in METRICS]

    def apply_preset(self, name: str) -> None:
        """Fill in what a preset has besides its spec."""

    def create(self, owner: User) -> Run | Sweep:
        return runs.launch(owner, self.cleaned_data["name"], self.spec(), **self.schedule())

    def launch(self, owner: User) -> Run | Sweep | None:
        """None if the form has errors, which are then beside their fields."""
        try:
            return self.create(owner) if self.is_valid() else None
        except SpecError as error:
            for path, message in error.problems.items():
                name = next(
                    (name for name in self.fields if f"{path}.".startswith(f"{name}.")), None
                )
                self.add_error(name, message if name == path else f"{path}: {message}")
            return None

    def essential_fields(self) -> list[forms.BoundField]:
        names = [option.name for option in self.options if self._is_essential(option)]
        for name in names:
            self.fields[name].label = option_label(name.removeprefix("metric_options."))
        return [self[name] for name in sorted(names, key=lambda name: [*_FIRST, name].index(name))]

    def advanced_groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        """The other fields, under headings."""
        rest = [option for option in self.options if not self._is_essential(option)]

        def heading(name: str) -> str:
            group, dot, _ = name.partition(".")
            return (
                option_label(group)
                if dot
                else "General"
                if name in RunSpec.model_fields
                else "Training"
            )

        rest.sort(key=lambda option: (heading(option.name) != "Training", heading(option.name)))
        return [
            (title, [self[option.name] for option in options])
            for title, options in groupby(rest, key=lambda option: heading(option.name))
        ] + [("Scheduling", [self["queue"], self["priority"]])]

    def has_advanced_errors(self) -> bool:
        return any(field.errors for _, fields in self.advanced_groups() for field in fields)

    def _is_essential(self, option: Option) -> bool:
        # Sampling's options are essential to DPO-MBR, but not where decoding or SFT borrows them.
        is_own = "x-essential" in option.schema and option.group not in ("decode", "mbr")
        return is_own or option.name in self._promoted


def _metric_label(name: str) -> str:
    metric = METRICS[name]
    return metric.title + (" (non-commercial)" if "-NC" in metric.licence else "")


def _datasets() -> Choices:
    return [
        (each.pk, f"{each} · {each.source_lang} → {each.target_lang} · {each.segments:,}")
        for each in Dataset.objects.filter(status=Dataset.Status.READY)
    ]


def _severity_maps() -> Choices:
    def label(each: SeverityMap) -> str:
        return f"{each} ({', '.join(f'{weight:g}' for _, weight in each.weights)})"

    return [(each.name, label(each)) for each in SeverityMap.objects.all()]


def _trained_models(kind: ModelKind) -> Choices:
    methods = [method for method in METHODS if model_kind_of(method) is kind]
    latest_runs = Run.objects.filter(status=Status.SUCCEEDED, spec__method__in=methods)[:30]
    return [(f"run:{run.pk}", run.name) for run in latest_runs if run.has_model]


def _model_suggestions(kind: ModelKind) -> Choices:
    local = [(name, "On this server") for name in local_models()] if kind.translates else []
    return [*_trained_models(kind), *local, *_HUB_MODELS[kind]]
