"""The registry of methods. A method is one file, with its options and its algorithm."""

from collections.abc import Iterator
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from mtcore.config.base import Spec
from mtcore.config.presets import PRESETS, deep_merge
from mtcore.config.upgrades import upgrade_spec
from mtcore.core.errors import InputError, SpecError
from mtcore.core.validation import pydantic_error_message

_METHOD_CLASSES = [
    "mtcore.methods.sft:SftSpec",
    "mtcore.methods.dpo_mbr:DpoMbrSpec",
    "mtcore.methods.ppo:PpoSpec",
    "mtcore.methods.reinforce:ReinforceSpec",
    "mtcore.methods.grpo:GrpoSpec",
    "mtcore.methods.cpo:CpoSpec",
    "mtcore.methods.annotator:AnnotatorSpec",
    "mtcore.methods.translate:TranslateSpec",
    "mtcore.methods.score:ScoreSpec",
]
METHODS: dict[str, type[Spec]] = {
    spec.model_fields["method"].default: spec for spec in map(resolve_name, _METHOD_CLASSES)
}


def parse_spec(raw: Any, ids_only: bool = False) -> Spec:
    """Validate a spec, or raise SpecError. The server sets `ids_only`, to refuse data paths.

    A spec that states no version is in the current one.
    """
    if not isinstance(raw, dict):
        raise SpecError({"spec": "a spec is a JSON object"})
    try:
        raw = upgrade_spec(raw) if "version" in raw else raw
    except InputError as error:
        raise SpecError({"version": str(error)}) from error
    if "preset" in raw:
        raw = dict(raw)
        preset = PRESETS.get(str(raw.pop("preset")))
        if preset is None:
            raise SpecError({"preset": f"choose one of {', '.join(PRESETS)}"})
        raw = deep_merge(preset.spec, raw)
    method = raw.get("method")
    if not isinstance(method, str) or method not in METHODS:
        raise SpecError({"method": f"choose one of {', '.join(METHODS)}"})
    try:
        return METHODS[method].model_validate(raw, context={"ids_only": ids_only})
    except ValidationError as error:
        raise SpecError(dict(_problems_by_field(error, METHODS[method]))) from error


def _problems_by_field(error: ValidationError, spec: type[Spec]) -> Iterator[tuple[str, str]]:
    for problem in error.errors():
        # pydantic puts the name of a union's member, such as `list[str]`, among the field names.
        path = [
            str(part)
            for part in problem["loc"]
            if "[" not in str(part) or part == problem["loc"][0]
        ]
        message = pydantic_error_message(problem)
        if problem["type"] == "extra_forbidden":
            suggestions = (
                get_close_matches(path[-1], spec.model_fields, 1) if len(path) == 1 else []
            )
            message += "".join(f"; did you mean {name}?" for name in suggestions)
        yield ".".join(path), message
