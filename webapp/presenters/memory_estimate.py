"""The memory estimate that the run form shows before launch."""

from contextlib import suppress
from typing import Any

from jobs.models import Run, Worker
from jobs.services.resolver import ServerResolver
from mtcore.core.errors import InputError
from mtcore.methods import METHODS, parse_spec
from mtcore.pipelines.memory_estimate import estimate
from mtcore.runtime import hub

# Required options that do not affect memory, and that the user may not have filled in yet.
_PLACEHOLDER_OPTIONS = {"source_lang": "en", "target_lang": "de", "test": [2]}


def estimate_memory(raw_spec: dict[str, Any], queue: str) -> dict[str, object] | None:
    """Return None if the spec is invalid, or if the size of none of its models is known."""
    workers = [worker for worker in Worker.objects.alive() if worker.takes_runs]
    gpu_sizes = [gpu["total"] for worker in workers for gpu in worker.gpus]
    on_gpu = queue == Run.Queue.GPU or (queue == Run.Queue.AUTO and bool(gpu_sizes))
    trains = "train" in METHODS[raw_spec["method"]].model_fields
    training_data = {"train": 1, "more_train": [], "dev": None} if trains else {}
    try:
        spec = parse_spec(raw_spec | _PLACEHOLDER_OPTIONS | training_data)
        pins = {}
        for name in spec.model_uses().values():
            with suppress(InputError):
                pins[name] = hub.find_model(name, ServerResolver().model_folder, by_content=False)
        memory = estimate(spec, pins, on_gpu)
    except InputError:
        return None
    if len(memory.unknown) == len(spec.model_uses()):
        return None
    available = max(
        gpu_sizes if on_gpu else [worker.memory["total"] for worker in workers], default=0
    )
    return {
        "total": memory.total,
        "parts": memory.parts,
        "unknown": memory.unknown,
        "on_gpu": on_gpu,
        "available": available,
        "exceeds_available": 0 < available < memory.total,
    }
