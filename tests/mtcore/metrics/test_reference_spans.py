"""The metric that marks errors by aligning a translation with its reference."""

import sys
from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcore.core.segments import Annotation, Omission
from mtcore.metrics.reference_spans import ReferenceSpans
from tests.support.shorthand import marked_spans, segment

metric = ReferenceSpans()


def annotate(text, *references, source=""):
    return metric.annotate([segment(source, *references)], [text])[0]


@pytest.mark.parametrize(
    ("text", "reference", "spans"),
    [
        ("Wir sehen einen Hund", "Wir sehen einen Vogel", [("Hund", "major")]),
        ("eine kleinen Tür", "eine kleine Tür", [("kleinen", "minor")]),
        ("wir gehen", "Wir gehen", [("wir", "minor")]),
        ("Hallo!", "Hallo.", [("!", "minor")]),
        ("Wir gehen nach Hause heute", "Wir gehen heute nach Hause", [("heute", "minor")]),
        ("Es kostet 15 Euro", "Es kostet 50 Euro", [("15", "critical")]),
        ("Es kostet 150 Euro", "Es kostet 1,50 Euro", [("150", "critical")]),
        ("Es kostet 1000 Euro", "Es kostet 1.000 Euro", [("1000", "minor")]),
        ("Hallo %(nome)s", "Hallo %(name)s", [("%(nome)s", "critical")]),
        ("Hallo {User}", "Hallo {user}", [("{User}", "critical")]),
        ("😀 明天我们去学校", "😀 明天我们去公园", [("学校", "major")]),
        ("نحن نرى كلبا", "نحن نرى طائرا", [("كلبا", "major")]),
    ],
)
def test_each_kind_of_difference_has_its_severity(text, reference, spans):
    annotation = annotate(text, reference)
    assert (marked_spans(text, annotation), annotation.omissions) == (spans, ())


def test_swapped_numbers_are_critical():
    text = "von 5 bis 3"
    annotation = annotate(text, "von 3 bis 5", source="from 3 to 5")
    assert "critical" in dict(marked_spans(text, annotation)).values()


def test_a_number_copied_from_the_source_is_major_and_not_critical():
    annotation = annotate("für 2 Personen", "für zwei Personen", source="for 2 people")
    assert (marked_spans("für 2 Personen", annotation), annotation.omissions) == (
        [("2", "major")],
        (),
    )


def test_omissions_are_shown_where_they_belong():
    assert annotate("Klingt gut.", "Klingt gut. Wo treffen wir uns?") == Annotation(
        omissions=(Omission(11, "Wo treffen wir uns?", "major"),)
    )
    assert annotate("Zimmer ist frei", "Zimmer 12 ist frei").omissions == (
        Omission(6, "12", "critical"),
    )


def test_the_score_is_computed_from_mqm_points():
    # One major error among four words: 1 - 5 / (5 * 4).
    segments = [segment("", "Wir sehen einen Vogel")] * 2
    assert metric.score_sentences(segments, ["Wir sehen einen Hund", ""]) == [75, 0]


def test_the_closest_of_several_references_is_used():
    assert annotate("Guten Tag", "Hallo", "Guten Tag") == Annotation()


def test_a_loop_is_an_error_of_its_own_and_hides_no_omission():
    text = "Klingt schlecht" + " na ja" * 30
    annotation = annotate(text, "Klingt gut so wie du es heute früh sagtest")
    assert marked_spans(text, annotation) == [
        ("schlecht na ja", "major"),
        (" ".join(["na ja"] * 29), "major"),
    ]
    assert [omission.text for omission in annotation.omissions] == ["du es heute früh sagtest"]


def test_a_repetition_that_the_reference_also_has_is_not_a_loop():
    assert annotate("Inhalt " + "." * 40 + " 3", "Inhalt " + "." * 40 + " 3") == Annotation()


@pytest.mark.parametrize("alphabets", [("abcdefghij", "nopqrstuvw"), ("αβγδεζηθικ", "αβγδεζηθικ")])
def test_the_work_for_a_long_segment_is_linear_in_its_length(alphabets):
    text, reference = (
        " ".join(["".join(word) for word in product(letters, repeat=length)][:2000])
        for letters, length in zip(alphabets, (4, 5), strict=True)
    )
    calls = 0

    def count_call(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count_call)
    try:
        annotation = annotate(text, reference)
    finally:
        sys.setprofile(None)
    assert (annotation.spans[0].start, annotation.spans[-1].end) == (0, len(text))
    assert calls < 200 * 2000


TEXTS = st.lists(
    st.sampled_from(["Tür", "Türe", "7", "1.000", "%s", ".", " ", " ", "园", "😀", "٣"]),
    max_size=12,
).map("".join)


@given(TEXTS, TEXTS)
def test_spans_are_ordered_trimmed_and_absent_from_a_perfect_translation(text, reference):
    spans = annotate(text, reference).spans
    span_texts = [text[span.start : span.end] for span in spans]
    assert all(span_text == span_text.strip() != "" for span_text in span_texts)
    assert all(first.end <= second.start for first, second in pairwise(spans))
    assert annotate(text, text) == Annotation()
