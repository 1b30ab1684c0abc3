"""Blind human evaluation: samples the segments, shows them to raters, and analyses the scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random

from django.contrib.auth.models import User
from django.db import transaction
from pydantic import BaseModel

from jobs.models import Evaluation, EvaluationItem, Judgement
from jobs.models.deletion import deletion_lock
from jobs.models.sanitize import replace_nul
from mtcore.analysis.human_eval import (
    AssessmentResult,
    PreferenceResult,
    RaterScores,
    analyse_assessment,
    analyse_preferences,
)
from mtcore.analysis.significance import ALPHA
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction

_MAX_SYSTEMS = 6


class UnblindedError(InputError):
    def __init__(self) -> None:
        super().__init__("you have seen the result, so you can no longer give or change a rating")


class Findings(BaseModel):
    verdict: str
    segments: int
    """The number of segments that have been judged."""
    raters: dict[str, int]
    """The number of segments that each rater has judged."""
    assessed: list[AssessmentResult] | None = None
    preferred: PreferenceResult | None = None


@transaction.atomic
def create(
    owner: User,
    name: str,
    kind: str,
    size: int,
    direction: Direction,
    systems: Mapping[str, Sequence[tuple[str, str]]],
) -> Evaluation:
    """Sample `size` segments. `systems` maps each name to its (source, translation) pairs."""
    max_systems = 2 if kind == Evaluation.Kind.AB else _MAX_SYSTEMS
    if not 2 <= len(systems) <= max_systems:
        raise InputError(
            "choose two systems" if max_systems == 2 else f"choose 2 to {max_systems} systems"
        )
    items = []
    for number, pairs in enumerate(zip(*systems.values(), strict=True), 1):
        source, _ = pairs[0]
        outputs = [replace_nul(translation) for _, translation in pairs]
        items.append(EvaluationItem(number=number, source=replace_nul(source), outputs=outputs))
    if kind == Evaluation.Kind.AB:  # identical translations tie, and the sign test ignores ties
        items = [item for item in items if len(set(item.outputs)) > 1]
    if not items:
        raise InputError("these systems' translations are all the same")
    evaluation = Evaluation.objects.create(
        owner=owner,
        name=name or f"{len(systems)} systems, {' → '.join(direction)}",
        kind=kind,
        systems=list(systems),
        source_lang=direction.source,
        target_lang=direction.target,
    )
    sampled_items = Random(evaluation.secret.int).sample(items, min(size, len(items)))
    for item in sampled_items:
        item.evaluation = evaluation
    EvaluationItem.objects.bulk_create(sampled_items)
    return evaluation


def next_item(evaluation: Evaluation, rater: User) -> EvaluationItem | None:
    return evaluation.items.exclude(judgements__rater=rater).first()


def count_judgements(evaluation: Evaluation, rater: User) -> int:
    return Judgement.objects.filter(item__evaluation=evaluation, rater=rater).count()


def shuffled_translations(item: EvaluationItem, rater: User) -> list[str]:
    """The item's distinct translations, in an order that does not reveal their systems."""
    texts = sorted(set(item.outputs))
    Random(f"{item.evaluation.secret} {item.pk} {rater.pk}").shuffle(texts)
    return texts


def save_judgement(item: EvaluationItem, rater: User, scores: Sequence[int]) -> None:
    """`scores` are in the order shown. In A/B, the higher score wins, and equal scores tie."""
    texts = shuffled_translations(item, rater)
    if len(scores) != len(texts) or not all(0 <= score <= 100 for score in scores):
        raise InputError(f"give {len(texts)} scores from 0 to 100")
    if item.evaluation.kind == Evaluation.Kind.AB:
        scores = [int(score > min(scores)) for score in scores]
    fields = {
        "rater_name": rater.get_username(),
        "scores": [scores[texts.index(text)] for text in item.outputs],
    }
    with deletion_lock(item.evaluation):  # it also keeps this apart from `unblind`
        if is_unblinded(item.evaluation, rater):
            raise UnblindedError
        Judgement.objects.update_or_create(fields, item=item, rater=rater)


def shown_scores(item: EvaluationItem, rater: User) -> list[int] | None:
    """The rater's scores in the order shown, if they have judged the item."""
    if not (judgement := item.judgements.filter(rater=rater).first()):
        return None
    return [
        judgement.scores[item.outputs.index(text)] for text in shuffled_translations(item, rater)
    ]


def may_see_result(evaluation: Evaluation, reader: User) -> bool:
    """A rater must finish first. The owner or an admin may instead look before rating anything.

    The result would bias a rater, who could also identify the systems from how it changes.
    """
    is_organiser = evaluation.is_editable_by(reader) and not count_judgements(evaluation, reader)
    return is_organiser or is_unblinded(evaluation, reader) or not next_item(evaluation, reader)


def is_unblinded(evaluation: Evaluation, reader: User) -> bool:
    return evaluation.unblinded.contains(reader)


def unblind(evaluation: Evaluation, reader: User) -> None:
    """Record that the reader sees the result, which makes their ratings final."""
    with deletion_lock(evaluation):
        if not may_see_result(evaluation, reader):
            raise InputError("rate every segment before you see the result")
        evaluation.unblinded.add(reader)


def compute_findings(evaluation: Evaluation, reader: User) -> Findings | None:
    """Returns None if the reader may not see the result yet. Otherwise it unblinds them."""
    if not may_see_result(evaluation, reader):
        return None
    rows = Judgement.objects.filter(item__evaluation=evaluation)
    judgements = [RaterScores(*row) for row in rows.values_list("item", "rater_name", "scores")]
    counts_by_rater = Counter(judgement.rater for judgement in judgements)
    findings = Findings(
        verdict="Nothing has been judged yet.",
        segments=len({judgement.segment for judgement in judgements}),
        raters=dict(sorted(counts_by_rater.items())),
    )
    if not judgements:
        return findings  # this reveals nothing
    if not is_unblinded(evaluation, reader):
        unblind(evaluation, reader)
    if evaluation.kind == Evaluation.Kind.AB:
        findings.preferred = analyse_preferences(judgements)
        baseline_wins, other_wins = findings.preferred.wins
        other_index = 1
        is_other_better = other_wins > baseline_wins
        p_value = findings.preferred.p_value
    else:
        results = findings.assessed = analyse_assessment(judgements)
        other_index = max(range(1, len(results)), key=lambda index: results[index].z)
        is_other_better = results[other_index].z > results[0].z
        p_value = results[other_index].p_value or 0
    names = evaluation.systems
    findings.verdict = _verdict(names[0], names[other_index], is_other_better, p_value)
    return findings


def _verdict(baseline: str, other: str, is_other_better: bool, p_value: float) -> str:
    p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    if p_value < ALPHA:
        better, worse = (other, baseline) if is_other_better else (baseline, other)
        return f"Raters prefer “{better}” to “{worse}” ({p_text})."
    return f"Raters find no clear difference between “{baseline}” and “{other}” ({p_text})."
