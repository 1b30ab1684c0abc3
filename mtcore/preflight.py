"""What can be known about a model and its data before any work is done."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from mtcore.errors import InputError
from mtcore.evaluation import TestSet
from mtcore.policy.policy import Policy
from mtcore.run import Run
from mtcore.spec import Demonstration
from mtcore.training.data import TrainingData

_SAMPLE = 2000


def check_model(run: Run, tests: Sequence[TestSet]) -> None:
    policy = run.policy
    if run.spec.demonstrations and policy.network.has_encoder:
        raise InputError("demonstrations are for decoder-only models, and this one has an encoder")
    for direction in dict.fromkeys(use.direction for use in run.spec.data_uses()):
        if doubt := policy.family.check(direction):
            run.reporter.warn(doubt)
    for test in tests:
        if long := sum(not policy.fits(segment) for segment in test.segments):
            run.reporter.warn(
                f"The model reads {policy.max_prompt_tokens} tokens, so {long} sources "
                f"of {test.label} lose their end."
            )


def check_references(run: Run, data: TrainingData) -> None:
    references = [segment.reference for segment in data.peek(_SAMPLE) if segment.reference]
    share, characters = unwritable(run.policy, references)
    if share:
        run.reporter.warn(
            f"The model cannot write {share:.2%} of the characters in the references, "
            f"such as {' '.join(characters[:12])}"
        )


def unwritable(policy: Policy, texts: Sequence[str]) -> tuple[float, list[str]]:
    """The share of characters that the vocabulary lacks, and those characters, commonest first."""
    counts = Counter(
        character
        for text in texts
        for character in text
        if character.isprintable() and character != " "
    )
    lost = [
        character
        for character, _ in counts.most_common()
        if not policy.spell(policy.family.target_ids(character)).text
    ]
    return sum(counts[character] for character in lost) / max(counts.total(), 1), lost


def give_demonstrations(run: Run, data: TrainingData | None) -> None:
    """A model with no chat template needs examples: two from the training data, as in the paper."""
    family = run.policy.family
    if not family.needs_demonstrations or family.demonstrations:
        return
    one_direction = not run.spec.other_pairs
    usable = (
        Demonstration(source=segment.source, translation=segment.reference)
        for segment in (data.peek(_SAMPLE) if data and one_direction else ())
        if segment.reference and max(len(segment.source), len(segment.reference)) <= 200
    )
    family.show_examples(list(islice(usable, 2)))
    if not family.demonstrations:
        run.reporter.warn("The model has no chat template; give it `demonstrations` to follow.")
