"""Checks of a model and its data that are made before any long work."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from mtcore.config.base import Demonstration, RunSpec
from mtcore.core.errors import InputError
from mtcore.policy.policy import Policy
from mtcore.run.context import RunContext
from mtcore.run.evaluation import TestSet
from mtcore.training.data import TrainingData

_SEGMENTS_CHECKED = 2000


def check_model(run: RunContext[RunSpec], tests: Sequence[TestSet]) -> None:
    policy = run.policy
    if run.spec.demonstrations and policy.network.has_encoder:
        raise InputError("demonstrations are for decoder-only models, and this one has an encoder")
    for direction in dict.fromkeys(use.direction for use in run.spec.data_uses()):
        if warning := policy.family.check_direction(direction):
            run.reporter.warn(warning)
    for test in tests if run.translator.is_bare else ():  # otherwise long sources are divided
        if too_long := sum(not policy.fits(segment) for segment in test.segments):
            run.reporter.warn(
                f"The model reads {policy.max_prompt_tokens} tokens, so {too_long} sources "
                f"of {test.label} are cut off."
            )


def check_references(run: RunContext[RunSpec], data: TrainingData) -> None:
    references = [segment.reference or "" for segment in data.peek(_SEGMENTS_CHECKED)]
    share, characters = missing_characters(run.policy, references)
    if share:
        run.reporter.warn(
            f"The model cannot write {share:.2%} of the characters in the references, "
            f"such as {' '.join(characters[:12])}"
        )


def missing_characters(policy: Policy, texts: Sequence[str]) -> tuple[float, list[str]]:
    """The share of characters that are not in the vocabulary, and a list of them by frequency."""
    counts = Counter(filter(str.isprintable, "".join(texts).replace(" ", "")))
    missing = [item for item, _ in counts.most_common() if not policy.family.can_write(item)]
    return sum(counts[character] for character in missing) / max(counts.total(), 1), missing


def add_demonstrations(run: RunContext[RunSpec], data: TrainingData | None) -> None:
    """A model with no chat template gets two examples from the training data, as in the paper."""
    family = run.policy.family
    if not family.needs_demonstrations or family.demonstrations:
        return
    one_direction = not run.spec.other_pairs
    usable = (
        Demonstration(source=segment.source, translation=segment.reference)
        for segment in (data.peek(_SEGMENTS_CHECKED) if data and one_direction else ())
        if segment.reference and max(len(segment.source), len(segment.reference)) <= 200
    )
    run.loader.use_demonstrations(list(islice(usable, 2)))
    if not family.demonstrations:
        run.reporter.warn("The model has no chat template; give it examples in `demonstrations`.")
