"""Chooses the run that "Train further" proposes."""

from typing import Any, NamedTuple

from jobs.models import Run
from jobs.services.resolver import ServerResolver
from mtcore.config.pins import pin
from mtcore.config.presets import PRESETS
from mtcore.core.errors import SpecError
from mtcore.methods import parse_spec

_DATA_OPTIONS = ("train", "more_train", "test", "dev", "source_lang", "target_lang", "other_pairs")


class FollowUp(NamedTuple):
    preset: str
    options: dict[str, Any]
    notes: list[str]  # why a test set was left out


def propose(run: Run) -> FollowUp:
    """The first preset that can be launched on the run's model and data. Raises InputError."""
    run.require_model()
    data = {name: run.spec[name] for name in _DATA_OPTIONS if name in run.spec}
    for preset in run.model_kind.follow_up_presets:
        options = data | {"model": f"run:{run.pk}"}
        problems = _launch_problems(preset, options)
        notes = [message for field, message in problems.items() if "test" in field.split(".")]
        if notes:
            options = _without_refused_tests(options, problems)
            problems = _launch_problems(preset, options)
        if not problems:
            return FollowUp(preset, options, notes)
    raise SpecError(problems)


def _launch_problems(preset: str, options: dict[str, Any]) -> dict[str, str]:
    try:
        spec = parse_spec(PRESETS[preset].spec | options, ids_only=True)
        pin(spec, ServerResolver(), by_content=False)
    except SpecError as error:
        return error.problems
    return {}


def _without_refused_tests(
    options: dict[str, Any], problems: dict[str, str], prefix: str = ""
) -> dict[str, Any]:
    tests = enumerate(options["test"])
    kept: dict[str, Any] = {
        "test": [test for index, test in tests if f"{prefix}test.{index}" not in problems]
    }
    if "other_pairs" in options:
        kept["other_pairs"] = [
            _without_refused_tests(pair, problems, f"other_pairs.{index}.")
            for index, pair in enumerate(options["other_pairs"])
        ]
    return options | kept
