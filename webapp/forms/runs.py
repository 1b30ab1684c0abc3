"""Forms that launch and schedule a run."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.http import QueryDict

from jobs.models import Dataset, Run, SeverityMap, Sweep
from jobs.models.base import Status
from jobs.models.model_kind import ANNOTATOR, TRANSLATION_MODEL, ModelKind, model_kind_of
from jobs.services import runs
from jobs.services.resolver import local_models
from mtcore.config.base import RunSpec
from mtcore.config.presets import PRESETS, Preset
from mtcore.config.sweeps import SweepPreset
from mtcore.core.errors import SpecError, describe_problem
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

_LEADING_FIELDS = ["model", "train", "test", "source_lang", "target_lang"]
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
        choices=Run.Queue.choices, required=False, help_text="Automatic uses a GPU if there is one."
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

    def __init__(
        self, method: str, data: QueryDict | None = None, spec: dict[str, Any] | None = None
    ) -> None:
        self.spec_class = METHODS[method]
        self.options = list_options(self.spec_class)
        super().__init__(
            data, initial={"method": method, **flatten_values(self.options, spec or {})}
        )
        self.fields["method"].help_text = self.spec_class.__doc__ or ""
        choices = {
            "dataset": _dataset_choices,
            "systems": _dataset_choices,
            "severity_map": _severity_map_choices,
        }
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
        self._extra_essential_names = {_ANNOTATOR_OPTION} if annotators else set()
        for name in ("source_lang", "target_lang"):
            self.fields[name].widget.attrs["placeholder"] = "As in the data"

    def spec(self) -> dict[str, Any]:
        """The spec for the form's values, without the options that have their default value."""
        self.is_valid()
        values = dict(self.cleaned_data)
        first_dataset_id = values.get("train") or next(iter(values.get("test") or ()), 0)
        if dataset := Dataset.objects.filter(pk=first_dataset_id).first():
            for name in ("source_lang", "target_lang"):
                values[name] = values.get(name) or getattr(dataset, name)
        if "systems" in values:
            values["systems"] = _name_systems(values["systems"])
        return {"method": self.initial["method"], **nest_values(self.options, values)}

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

    def apply_preset(self, name: str) -> None:
        """Fill in the fields that a preset sets in addition to its spec. A run has none."""

    def create(self, owner: User) -> Run | Sweep:
        return runs.launch(owner, self.cleaned_data["name"], self.spec(), **self.schedule())

    def launch(self, owner: User) -> Run | Sweep | None:
        """Return None if the form is invalid, after adding each error to its field."""
        try:
            return self.create(owner) if self.is_valid() else None
        except SpecError as error:
            for path, message in error.problems.items():
                name = next(
                    (name for name in self.fields if f"{path}.".startswith(f"{name}.")), None
                )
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

    def has_advanced_errors(self) -> bool:
        return any(field.errors for _, fields in self.advanced_groups() for field in fields)

    def _is_essential(self, option: Option) -> bool:
        # Sampling options are essential in DPO-MBR, but not where decoding or SFT reuses them.
        is_reused = option.group in ("decode", "mbr")
        is_marked = "x-essential" in option.schema
        return (is_marked and not is_reused) or option.name in self._extra_essential_names


def _heading(option: Option) -> str:
    if option.group:
        return option_label(option.group)
    return "General" if option.name in RunSpec.model_fields else "Training"


def _name_systems(dataset_ids: list[int]) -> dict[str, int]:
    """Name each system after its dataset, and add the id if several datasets have that name."""
    datasets = list(Dataset.objects.filter(pk__in=dataset_ids).order_by("pk"))
    name_counts = Counter(dataset.name for dataset in datasets)
    systems = {}
    for dataset in datasets:
        suffix = f" ({dataset.pk})" if name_counts[dataset.name] > 1 else ""
        systems[dataset.name + suffix] = dataset.pk
    return systems


def _metric_label(name: str) -> str:
    metric = METRICS[name]
    return metric.title + (" (non-commercial)" if "-NC" in metric.licence else "")


def _dataset_choices() -> Choices:
    return [
        (
            dataset.pk,
            f"{dataset} · {dataset.source_lang} → {dataset.target_lang} · {dataset.segments:,}",
        )
        for dataset in Dataset.objects.filter(status=Dataset.Status.READY)
    ]


def _severity_map_choices() -> Choices:
    def label(severity_map: SeverityMap) -> str:
        return f"{severity_map} ({', '.join(f'{weight:g}' for _, weight in severity_map.weights)})"

    return [(severity_map.name, label(severity_map)) for severity_map in SeverityMap.objects.all()]


def _trained_models(model_kind: ModelKind) -> Choices:
    methods = [method for method in METHODS if model_kind_of(method) is model_kind]
    latest_runs = Run.objects.filter(status=Status.SUCCEEDED, spec__method__in=methods)[:30]
    return [(f"run:{run.pk}", run.name) for run in latest_runs if run.has_model]


def _model_suggestions(model_kind: ModelKind) -> Choices:
    local = [(name, "On this server") for name in local_models()] if model_kind.translates else []
    return [*_trained_models(model_kind), *local, *_HUB_MODELS[model_kind]]
