"""What the run form says about memory, before launch."""

from contextlib import suppress
from typing import Any

from jobs.models import Run, Worker
from jobs.services.resolver import ServerResolver
from mtcore.core.errors import InputError
from mtcore.methods import METHODS, parse_spec
from mtcore.pipelines.memory_estimate import estimate
from mtcore.runtime import hub

# What a form may still lack, and has no bearing on memory.
_FILLERS = {"source_lang": "en", "target_lang": "de", "test": [2]}


def estimate_memory(raw_spec: dict[str, Any], queue: str) -> dict[str, object] | None:
    """None until the form says enough."""
    workers = [worker for worker in Worker.objects.alive() if worker.takes_runs]
    gpus = [gpu["total"] for worker in workers for gpu in worker.gpus]
    on_gpu = queue == Run.Queue.GPU or (queue == Run.Queue.AUTO and bool(gpus))
    trains = "train" in METHODS[raw_spec["method"]].model_fields
    try:
        spec = parse_spec(raw_spec | _FILLERS | ({"train": 1, "dev": None} if trains else {}))
        pins = {}
        for name in spec.model_uses().values():
            with suppress(InputError):
                pins[name] = hub.find_model(name, ServerResolver().model_folder)
        found = estimate(spec, pins, on_gpu)
    except InputError:
        return None
    if len(found.unknown) == len(spec.model_uses()):
        return None
    room = max(gpus if on_gpu else [worker.memory["total"] for worker in workers], default=0)
    return {
        "total": found.total,
        "parts": found.parts,
        "unknown": found.unknown,
        "on_gpu": on_gpu,
        "room": room,
        "is_short": 0 < room < found.total,
    }
