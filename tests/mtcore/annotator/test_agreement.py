"""Character-level agreement between predicted and gold spans."""

import numpy as np
import pytest

from mtcore.annotator.agreement import is_flagged, mark_all_baseline, measure_agreement
from mtcore.core.segments import Annotation, Span


def test_agreement_matches_a_worked_example():
    gold = np.array([0, 0, 2, 2, 2, 1, 0, 0, 0, 0])
    # Two characters are right and one has the wrong severity: 2.5 of 5 predicted and of 4 gold.
    predicted = np.array([1, 3, 2, 2, 1, 0, 0, 0, 0, 0])
    assert measure_agreement(gold, predicted) == pytest.approx((0.5, 0.625, 5 / 9))
    assert mark_all_baseline(gold) == pytest.approx((0.35, 0.875, 0.5))
    assert measure_agreement(gold, np.zeros_like(gold)) == (0, 0, 0)


def test_an_error_is_flagged_if_at_least_half_of_it_is_marked():
    prediction = Annotation((Span(0, 2, "minor"),))
    assert [is_flagged(Span(0, end, "major"), prediction) for end in (4, 5)] == [True, False]
