"""The version of Errata's stored formats, and every upgrade from an earlier version.

Specs, run folders, checkpoints and saved prompts state their version, except in version 1. They are
upgraded as they are read, so nothing that a user has stored is rewritten.

To add, rename or remove an option, or to change a default, raise VERSION and add a step. A step
keeps the old meaning: it writes out the value that the old version used.
"""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

from pydantic import BaseModel
from pydantic_core import to_json

from mtcore.core.errors import InputError

VERSION: Final = 2

Json = dict[str, Any]
UpgradeStep = Callable[[Json], Json]


def _spec_to_2(spec: Json) -> Json:
    if spec.get("preset") in ("dpo_mbr", "sft_bloomz"):
        spec = {"precision": "fp32"} | spec
    if spec.get("preset") == "dpo_mbr":
        spec = {"batch_size": 2} | spec
    method = spec.get("method", spec.get("preset"))
    if method == "dpo_mbr":
        spec = {"batch_unit": "sources", "reference_model": "round"} | spec
    rl_presets = ("fix_errors", "wrl", "srl", "wreinforce", "sreinforce")
    if method in ("ppo", "reinforce", "grpo", *rl_presets) and _is_object(spec.get("reward", {})):
        spec = spec | {"reward": {"penalize_untranslated": False} | spec.get("reward", {})}
    if method == "score":
        return spec
    spec = {"exclude_trained_sources": False} | spec
    if method == "annotator":
        return spec
    spec = {"split_sentences": False, "protect_text": False} | spec
    if method != "translate":
        spec = {"more_train": [], "extend_vocabulary": False} | spec
    # Version 1 left a language's script and region out of prompts, and took the nearest tag.
    others = spec.get("other_pairs")  # a user's spec is not yet validated, and can contain anything
    pairs = filter(_is_object, [spec, *others] if isinstance(others, list) else [spec])
    codes = [str(pair.get(side)) for pair in pairs for side in ("source_lang", "target_lang")]
    has_variants = any(re.search("[-_]", code) for code in codes)
    return {"language_variants": "loose" if has_variants else None} | spec


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _prompt_to_2(saved: Json) -> Json:
    """Version 1 also left a chat template's thinking mode as the template has it."""
    return saved | {"language_variants": "loose", "skip_thinking": False}


def _training_state_to_2(state: Json) -> Json:
    """Version 1 had other names, and counted an epoch's steps before it dropped unused sources."""
    part_names = {"watch": "validator", "collector": "kl_controller", "passes": "accumulator"}
    guard_names = {
        "_scores": "scores",
        "_statistics": "statistics",
        "_expected_length": "expected_length",
        "_bad": "bad_checks",
        "_stale": "checks_since_best",
    }
    parts = {part_names.get(name, name): part for name, part in state["parts"].items()}
    if "accumulator" in parts:  # an annotator has no accumulator and no guard
        parts["accumulator"] = {"min_micro_batches": parts["accumulator"]["least"]}
        parts["validator"] = {
            guard_names.get(name, name): value for name, value in parts["validator"].items()
        }
    return state | {"parts": parts, "fixed_total_steps": True}


# The key of each step is the version that it upgrades from.
_SPEC_STEPS: dict[int, UpgradeStep] = {1: _spec_to_2}
_PROMPT_STEPS: dict[int, UpgradeStep] = {1: _prompt_to_2}
_TRAINING_STATE_STEPS: dict[int, UpgradeStep] = {1: _training_state_to_2}


def upgrade_spec(spec: Json) -> Json:
    """For a spec with every default written out, and for one with only a few options."""
    return _upgrade(spec, _SPEC_STEPS, "spec")


def upgrade_prompt(saved: Json) -> Json:
    """For the `errata.json` of a tuned model."""
    return _upgrade(saved, _PROMPT_STEPS, "model")


def upgrade_training_state(state: Json) -> Json:
    """For the `state.pt` of a checkpoint."""
    return _upgrade(state, _TRAINING_STATE_STEPS, "checkpoint")


def upgrade_launch(launch: Json) -> Json:
    """For the `launch.json` of a run folder or a checkpoint."""
    return _upgrade(launch, {}, "run folder") | {"spec": upgrade_spec(launch["spec"])}


def _upgrade(stored: Json, steps: dict[int, UpgradeStep], format_name: str) -> Json:
    version = stored.get("version", 1)
    if type(version) is not int or version < 1:
        raise InputError(f"the version of a {format_name} is a whole number from 1 to {VERSION}")
    if version > VERSION:
        raise InputError(
            f"this {format_name} has format version {version}, and this Errata reads up to "
            f"{VERSION}; upgrade Errata"
        )
    for number in range(version, VERSION):
        stored = steps[number](stored) if number in steps else stored
    return stored | {"version": VERSION}


def checkpoint_version(folder: Path) -> int:
    file = folder / "launch.json"
    return int(json.loads(file.read_bytes())["version"]) if file.exists() else 1


def checkpoint_launch(folder: Path) -> Json | None:
    """The spec and pins that a checkpoint was made with, if they were stored."""
    if checkpoint_version(folder) > 1:
        return upgrade_launch(json.loads((folder / "launch.json").read_bytes()))
    # Version 1 had them only on a server, beside the checkpoint.
    files = {name: folder.with_name(f"{name}.json") for name in ("spec", "pins")}
    if all(file.exists() for file in files.values()):
        return upgrade_launch({name: json.loads(file.read_bytes()) for name, file in files.items()})
    return None


def pins_models_by_content(checkpoint: Path) -> bool:
    """Version 1 pinned a model folder by its files' dates. A run that began so continues so."""
    launch = checkpoint_launch(checkpoint)
    return launch is not None and all(
        pin.get("by_content") for pin in launch["pins"]["models"].values() if pin.get("folder")
    )


def matches_checkpoint_hash(folder: Path, spec: BaseModel, inputs: list[Any]) -> bool:
    """On the command line, version 1 stored only this hash of a checkpoint's launch."""
    added_in_2: Any = {"language_variants": True, "reward": {"penalize_untranslated"}}
    added_in_2 |= {"exclude_trained_sources": True}
    added_in_2 |= dict.fromkeys(["split_sentences", "protect_text", "extend_vocabulary"], True)
    options = spec.model_dump(mode="json", exclude_defaults=True, exclude=added_in_2)
    data, models, maps = inputs
    launch = [dict(spec)["method"], sorted(options.items()), [*data.values()], [*models.values()]]
    return (folder / "launch").read_text() == hashlib.sha256(to_json([*launch, maps])).hexdigest()
