"""Blind human evaluation: drawing the segments, dealing them to raters, and the result."""

from collections.abc import Mapping, Sequence
from random import Random

from django.contrib.auth.models import User
from django.db import transaction
from pydantic import BaseModel

from jobs.models import Evaluation, EvaluationItem, Judgement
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

_MOST_SYSTEMS = 6


class Findings(BaseModel):
    verdict: str
    segments: int
    """How many have been judged."""
    raters: dict[str, int]
    """How many each has judged."""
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
    """Each system comes with the source and its translation of every segment."""
    most = 2 if kind == Evaluation.Kind.AB else _MOST_SYSTEMS
    if not 2 <= len(systems) <= most:
        raise InputError("choose two systems" if most == 2 else f"choose 2 to {most} systems")
    rows = [
        EvaluationItem(
            number=number, source=replace_nul(row[0][0]), outputs=[replace_nul(t) for _, t in row]
        )
        for number, row in enumerate(zip(*systems.values(), strict=True), 1)
    ]
    if kind == Evaluation.Kind.AB:  # the sign test would leave them out anyway
        rows = [row for row in rows if len(set(row.outputs)) > 1]
    if not rows:
        raise InputError("these systems' translations are all the same")
    evaluation = Evaluation.objects.create(
        owner=owner,
        name=name or f"{len(systems)} systems, {' → '.join(direction)}",
        kind=kind,
        systems=list(systems),
        source_lang=direction.source,
        target_lang=direction.target,
    )
    drawn = Random(evaluation.secret.int).sample(rows, min(size, len(rows)))
    for item in drawn:
        item.evaluation = evaluation
    EvaluationItem.objects.bulk_create(drawn)
    return evaluation


def next_item(evaluation: Evaluation, rater: User) -> EvaluationItem | None:
    return evaluation.items.exclude(judgements__rater=rater).first()


def count_judgements(evaluation: Evaluation, rater: User) -> int:
    return Judgement.objects.filter(item__evaluation=evaluation, rater=rater).count()


def shuffled_translations(item: EvaluationItem, rater: User) -> list[str]:
    """Its distinct translations, in an order that says nothing of their systems."""
    texts = sorted(set(item.outputs))
    Random(f"{item.evaluation.secret} {item.pk} {rater.pk}").shuffle(texts)
    return texts


def save_judgement(item: EvaluationItem, rater: User, scores: Sequence[int]) -> None:
    """Scores are in the order shown. In A/B, the higher one wins and equal ones tie."""
    texts = shuffled_translations(item, rater)
    if len(scores) != len(texts) or not all(0 <= score <= 100 for score in scores):
        raise InputError(f"give {len(texts)} scores from 0 to 100")
    if item.evaluation.kind == Evaluation.Kind.AB:
        scores = [int(score > min(scores)) for score in scores]
    fields = {
        "rater_name": rater.get_username(),
        "scores": [scores[texts.index(text)] for text in item.outputs],
    }
    Judgement.objects.update_or_create(fields, item=item, rater=rater)


def compute_findings(evaluation: Evaluation, reader: User) -> Findings | None:
    """None for a rater who is part-way, and could tell the systems by how the figures move."""
    if count_judgements(evaluation, reader) and next_item(evaluation, reader):
        return None
    rows = Judgement.objects.filter(item__evaluation=evaluation)
    judged = [RaterScores(*row) for row in rows.values_list("item", "rater_name", "scores")]
    raters = [one.rater for one in judged]
    found = Findings(
        verdict="Nothing has been judged yet.",
        segments=len({one.segment for one in judged}),
        raters={name: raters.count(name) for name in sorted(set(raters))},
    )
    if not judged:
        return found
    if evaluation.kind == Evaluation.Kind.AB:
        found.preferred = analyse_preferences(judged)
        wins = found.preferred.wins
        rival, lead, p_value = 1, wins[1] - wins[0] + 0.0, found.preferred.p_value
    else:
        each = found.assessed = analyse_assessment(judged)
        rival = max(range(1, len(each)), key=lambda system: each[system].z)
        lead, p_value = each[rival].z - each[0].z, each[rival].p_value or 0
    first, other = evaluation.systems[0], evaluation.systems[rival]
    better, worse = (other, first) if lead > 0 else (first, other)
    p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    found.verdict = (
        f"Raters prefer “{better}” to “{worse}” ({p})."
        if p_value < ALPHA
        else f"Raters find no clear difference between “{first}” and “{other}” ({p})."
    )
    return found
