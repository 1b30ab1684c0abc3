"""Finds the licences that apply to a run's model."""

from collections.abc import Iterable
from contextlib import suppress

from jobs.services.resolver import ServerResolver
from mtcore.core.errors import InputError
from mtcore.export.lineage import Lineage
from mtcore.metrics import METRICS
from mtcore.runtime import hub


def find_licences(model: str, metrics: Iterable[str]) -> dict[str, str]:
    # NLLB's licence is known even when the hub cannot be reached.
    licences = {model: "CC-BY-NC-4.0"} if "nllb" in model.lower() else {}
    with suppress(InputError):
        folder = ServerResolver().model_folder(model) if model else None
        if lineage := folder and Lineage.read(folder):
            licences = lineage.licences
        elif model:
            pin = hub.find_model(model, ServerResolver().model_folder, by_content=False)
            licences[model] = pin.licence or licences.get(model, "not stated")
    licences |= {METRICS[name].title: METRICS[name].licence for name in metrics}
    return {name: hub.describe_licence(licence) for name, licence in licences.items()}
