"""Translations as HTML, with their errors marked."""

from html import unescape
from itertools import pairwise

from django.utils.html import strip_tags
from hypothesis import given
from hypothesis import strategies as st

from mtcore.core.languages import Direction
from mtcore.core.segments import Annotation, Omission, Segment, Span
from mtcore.metrics.reference_spans import ReferenceSpans
from mtcore.reporting.events import TokenReward
from webapp.presenters.highlights import highlight


def test_offsets_count_code_points():
    html = highlight("😀 einen Vogel", Annotation((Span(8, 13, "major", 0.9),)))
    mark = '<mark class="major" tabindex="0" data-tip="major error, 90% confidence">Vogel</mark>'
    assert html == f"😀 einen {mark}"


def test_markup_in_text_and_omissions_is_escaped():
    html = highlight(
        "<script>", Annotation((Span(0, 3, "minor"),), (Omission(8, '"><img>', "major"),))
    )
    assert "<sc" not in html
    assert "<img" not in html


def test_not_scored_looks_different_from_no_errors():
    assert highlight("Gut so", Annotation()) == "Gut so"
    assert highlight("Gut so", None).startswith('<span class="unscored"')
    assert highlight("Gut so", Annotation(unscored_from=4)).startswith('Gut <span class="unscored"')


TEXTS = st.text("ab <&😀7.", max_size=20)


@given(TEXTS, TEXTS, st.integers(1, 4))
def test_the_html_contains_the_text_and_each_reward_exactly_once(text, reference, size):
    [annotation] = ReferenceSpans().annotate(
        [Segment("", (reference,), Direction("en", "de"))], [text]
    )
    edges = [*range(0, len(text), size), len(text), len(text)]
    tokens = [TokenReward(start=start, end=end, reward=1) for start, end in pairwise(edges)]
    html = highlight(text, annotation, tokens)
    assert unescape(strip_tags(html)) == text
    assert html.count("data-reward") == len(tokens)
    assert html.count("omission ") == len(annotation.omissions)
