"""The licences that would bear on a run's model, to be shown before it is launched."""

from collections.abc import Iterable
from contextlib import suppress

from jobs.services.resolver import ServerResolver
from mtcore.core.errors import InputError
from mtcore.export.lineage import Lineage
from mtcore.metrics import METRICS
from mtcore.runtime import hub


def find_licences(model: str, metrics: Iterable[str]) -> dict[str, str]:
    found = {model: "CC-BY-NC-4.0"} if "nllb" in model.lower() else {}  # known even when offline
    with suppress(InputError):
        folder = ServerResolver().model_folder(model) if model else None
        if lineage := folder and Lineage.read(folder):
            found = lineage.licences
        elif model:
            licence = hub.find_model(model, ServerResolver().model_folder).licence
            found[model] = licence or found.get(model, "not stated")
    found |= {METRICS[name].title: METRICS[name].licence for name in metrics}
    return {name: hub.describe_licence(licence) for name, licence in found.items()}
