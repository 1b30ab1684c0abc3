"""Lost and broken tags, placeholders and numbers."""

import json

import pytest
import sacrebleu

from mtcore.core.languages import Direction
from mtcore.core.segments import Annotation, Segment, Span
from mtcore.metrics import METRICS
from mtcore.processing.integrity import find_damage, mark_damage


def segment(source, *references):
    return Segment(source, references, Direction("en", "de"))


@pytest.mark.parametrize(
    ("source", "text", "wrong", "omitted"),
    [
        ("<b>Done</b>", "Fertig", [], ["<b>", "</b>"]),
        ("<b>Done</b>", "</b>Fertig<b>", ["</b>", "<b>"], []),
        ("%(count)d left", "%(compte)d restants", ["%(compte)d"], []),
        ("Pay 1,500 now", "Zahle 1.600", ["1.600"], []),
        ("Don&#39;t go", "Geh nicht", [], []),
        ("%ld files in %.1f s for %@", "%@的%ld个文件，%.1f秒", [], []),
        ("<No name given>", "<Kein Name>", [], []),
        ("Total {0,-8:N2}", "Summe", [], ["{0,-8:N2}"]),
        ("See https://a.org/b", "https://a.org/b에서", [], []),
        ("my rx350", "mein RX350", [], []),
        ("Page X1 of X2", "Seite X1", [], ["X2"]),
        ("{n, plural, other {cats}}", "n, Plural, andere Katzen", [], ["{n, plural,"]),
        ("{n, plural, other {cats}}", "{n, plural, few {koty} other {koty}}", [], []),
        ("Pay 1,500 at 7 pm on 12/30/2020", "Zahle 1.500 um 19 Uhr am 30.12.2020", [], []),
    ],
)
def test_damage_is_found_without_a_reference(source, text, wrong, omitted):
    damage = find_damage(segment(source), text)
    assert [token.text for token in damage.wrong] == wrong
    assert [token.text for token in damage.omitted] == omitted


def test_a_changed_number_is_critical_whatever_the_metric_says():
    annotation = mark_damage(Annotation((Span(0, 12, "minor"),)), segment("Pay 50"), "Zahle 60 ein")
    assert annotation.spans == (Span(0, 6, "minor"), Span(6, 8, "critical"), Span(8, 12, "minor"))


def test_an_error_that_the_metric_has_marked_is_not_marked_again():
    item, text = segment("Pay <b>50</b>", "Zahle <b>50</b>"), "Zahle 60"
    [annotation] = METRICS["reference_spans"]().annotate([item], [text])
    assert mark_damage(annotation, item, text) == annotation


def test_a_soft_hyphen_or_a_no_break_space_in_the_reference_is_no_error():
    item = segment("The hospital has 1,500 beds", "Das Kranken\xadhaus hat 1\xa0500 Betten")
    texts = ["Das Krankenhaus hat 1 500 Betten"]
    assert METRICS["reference_spans"]().annotate([item], texts) == [Annotation()]


@pytest.mark.parametrize("name", ["bleu", "chrf"])
def test_lexical_scores_ignore_inline_codes_and_no_other_tags(name):
    reference = 'Ein <g id="1">ganz neues</g> <b>Haus</b> steht hier<x id="2"/>'
    text = '<g id="1">Ein</g> ganz <x id="2"/> altes <b>Haus</b> steht hier'
    expected = getattr(sacrebleu, f"corpus_{name}")(
        ["Ein ganz altes <b>Haus</b> steht hier"], [["Ein ganz neues <b>Haus</b> steht hier"]]
    )
    assert METRICS[name]().score_corpus([segment("", reference)], [text]).score == expected.score


def test_each_tag_that_an_outside_system_lost_is_critical_and_in_the_verdict(launch, write):
    def xliff(name, target):
        unit = f'<source>Now <g id="a">press the red</g> key</source><target>{target}</target>'
        return write(
            name,
            '<xliff version="1.2"><file source-language="en" target-language="de"><body>'
            f'<trans-unit id="1">{unit}</trans-unit></body></file></xliff>',
        )

    done = launch(
        "score",
        test=[xliff("test.xlf", 'Jetzt <g id="a">die rote</g> Taste drücken')],
        systems={"other": xliff("other.xlf", "Jetzt die rote Taste drücken")},
    )
    assert [round(result.score) for result in done.finished.results] == [100, 100]
    output = json.loads(done.run.folder.translations(0).read_text())["outputs"]["other"]
    assert [(item["text"], item["severity"]) for item in output["annotation"]["omissions"]] == [
        ('<g id="1">', "critical"),
        ("</g>", "critical"),
    ]
    assert "lost or broke a tag or a placeholder in 1 of 1" in done.finished.summary.verdict
