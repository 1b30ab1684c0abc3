"""The datasets, models, metrics and severity maps that the run form offers."""

from jobs.models import Dataset, Run, SeverityMap
from jobs.models.base import Status
from jobs.models.model_kind import ANNOTATOR, TRANSLATION_MODEL, ModelKind, model_kind_of
from jobs.services.resolver import local_models
from mtcore.config.pins import Pins
from mtcore.core import segments
from mtcore.methods import METHODS
from mtcore.metrics import METRICS
from webapp.forms.pydantic_fields import (
    Choices,
)

STORED_MAP = "stored:"  # marks a map that has taken the name of the cloned run's map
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


def metric_label(name: str) -> str:
    metric = METRICS[name]
    return metric.title + (" (non-commercial)" if "-NC" in metric.licence else "")


def dataset_choices() -> Choices:
    return [
        (
            dataset.pk,
            f"{dataset} · {dataset.source_lang} → {dataset.target_lang} · {dataset.segments:,}",
        )
        for dataset in Dataset.objects.filter(status=Dataset.Status.READY)
    ]


def changed_severity_maps(run: Run) -> dict[str, segments.SeverityMap]:
    """The run's own copy of each of its maps that has since been deleted or replaced."""
    stored = {severity_map.name: severity_map.weights for severity_map in SeverityMap.objects.all()}
    pinned = Pins.model_validate(run.pins).severity_maps
    return {name: weights for name, weights in pinned.items() if stored.get(name) != weights}


def severity_map_choices(original_maps: dict[str, segments.SeverityMap]) -> Choices:
    def label(name: str, weights: segments.SeverityMap) -> str:
        return f"{name} ({', '.join(f'{weight:g}' for _, weight in weights)})"

    choices = [
        (name, f"{label(name, weights)}, as in the original run")
        for name, weights in original_maps.items()
    ]
    for stored in SeverityMap.objects.all():
        prefix = STORED_MAP if stored.name in original_maps else ""
        choices.append((prefix + stored.name, label(stored.name, stored.weights)))
    return choices


def trained_models(model_kind: ModelKind) -> Choices:
    methods = [method for method in METHODS if model_kind_of(method) is model_kind]
    latest_runs = Run.objects.filter(status=Status.SUCCEEDED, spec__method__in=methods)[:30]
    return [(f"run:{run.pk}", run.name) for run in latest_runs if run.has_model]


def model_suggestions(model_kind: ModelKind) -> Choices:
    local = [(name, "On this server") for name in local_models()] if model_kind.translates else []
    return [*trained_models(model_kind), *local, *_HUB_MODELS[model_kind]]
