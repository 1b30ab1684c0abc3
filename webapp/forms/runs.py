from collections.abc import Mapping
from itertools import groupby
from typing import Any

from django import forms

from jobs.models import Dataset, Run, SeverityMap
from jobs.models.base import Status
from jobs.services import runs
from jobs.services.resolver import local_models
from mtcore.config.base import RunSpec
from mtcore.config.presets import PRESETS
from mtcore.core.errors import SpecError
from mtcore.methods import METHODS
from mtcore.metrics import METRICS
from webapp.forms.pydantic_fields import (
    Choices,
    Option,
    field_for,
    flattened,
    nested,
    options_of,
    suggest,
)
from webapp.presenters.labels import label_of

_FIRST = ["model", "train", "test", "source_lang", "target_lang"]
_ANNOTATOR = "metric_options.annotator.model"
_ENCODERS = [
    ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "Small enough for a CPU"),
    ("FacebookAI/xlm-roberta-base", "100 languages"),
    ("FacebookAI/xlm-roberta-large", "100 languages; needs a GPU"),
]
_SUGGESTED = [
    ("google-t5/t5-small", "English to German, French or Romanian; small enough for a CPU"),
    ("Helsinki-NLP/opus-mt-en-de", "Marian has a model for most language pairs"),
    ("facebook/m2m100_418M", "100 languages"),
    ("facebook/nllb-200-distilled-600M", "200 languages; non-commercial"),
    ("google/gemma-2-2b-it", "A chat model; gated"),
]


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
    presets: Mapping[str, Any] = PRESETS
    default_preset = "adapt"

    name = forms.CharField(max_length=200, required=False, help_text="Optional.")
    method = forms.ChoiceField(choices=[(name, spec.title) for name, spec in METHODS.items()])

    def __init__(self, method: str, data: Any = None, spec: dict[str, Any] | None = None) -> None:
        self.kind = METHODS[method]
        self.options = options_of(self.kind)
        super().__init__(data, initial={"method": method, **flattened(self.options, spec or {})})
        self.fields["method"].help_text = self.kind.__doc__ or ""
        choices = {"dataset": _datasets, "systems": _datasets, "severity_map": _severity_maps}
        for option in self.options:
            field = self.fields[option.name] = field_for(option, choices)
            if isinstance(field, forms.ChoiceField) and option.name.endswith(("metric", "metrics")):
                field.choices = [
                    (name, _metric_label(name) if name else label)
                    for name, label in field.widget.choices
                ]
        annotators = _trained(annotators=True)
        if "model" in self.fields:
            found = [*annotators, *_ENCODERS] if method == "annotator" else _translators()
            suggest(self.fields["model"], "model", found)
        if _ANNOTATOR in self.fields:
            suggest(self.fields[_ANNOTATOR], _ANNOTATOR, annotators)
        self._promoted = {_ANNOTATOR} if annotators else set()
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
        return {"method": self.initial["method"], **nested(self.options, values)}

    def request(self) -> dict[str, Any]:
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

    def take_preset(self, name: str) -> None:
        """Fill in what a preset has besides its spec."""

    def start(self, owner: Any) -> Any:
        return runs.launch(owner, self.cleaned_data["name"], self.spec(), **self.schedule())

    def launch(self, owner: Any) -> Any:
        """None if the form has errors, which are then beside their fields."""
        try:
            return self.start(owner) if self.is_valid() else None
        except SpecError as error:
            for path, message in error.problems.items():
                name = next(
                    (name for name in self.fields if f"{path}.".startswith(f"{name}.")), None
                )
                self.add_error(name, message if name == path else f"{path}: {message}")
            return None

    def essentials(self) -> list[forms.BoundField]:
        names = [option.name for option in self.options if self._is_essential(option)]
        for name in names:
            self.fields[name].label = label_of(name.removeprefix("metric_options."))
        return [self[name] for name in sorted(names, key=lambda name: [*_FIRST, name].index(name))]

    def advanced(self) -> list[tuple[str, list[forms.BoundField]]]:
        """The other fields, under headings."""
        rest = [option for option in self.options if not self._is_essential(option)]

        def heading(name: str) -> str:
            group, dot, _ = name.partition(".")
            return (
                label_of(group)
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
        return any(field.errors for _, fields in self.advanced() for field in fields)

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


def _trained(annotators: bool) -> Choices:
    done = Run.objects.filter(status=Status.SUCCEEDED)
    own = (done.filter if annotators else done.exclude)(spec__method="annotator")
    return [(f"run:{run.pk}", run.name) for run in own[:30] if run.has_model]


def _translators() -> Choices:
    local = [(name, "On this server") for name in local_models()]
    return [*_trained(annotators=False), *local, *_SUGGESTED]
