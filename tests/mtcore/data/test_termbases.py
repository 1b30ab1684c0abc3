"""Importing TBX termbases."""

import pytest

from mtcore.core.errors import InputError

CONCEPTS = [
    {
        "en": [("spanner", "admitted"), ("key", "deprecated"), ("wrench", "preferred")],
        "de": [("Schlüssel", "superseded"), ("Maulschlüssel", "admitted"), ("Werkzeug", None)],
    },
    {"en": [("nut", None)], "de": [("Nuss", "deprecated")]},
    {"en": [("bolt", None), ("pin", None)], "de": [("Bolzen", "admitted")]},
]
STATUS_NOTE = '<termNote type="administrativeStatus">{}Term-admn-sts</termNote>'
DIALECTS = {  # (root, concept, language, term, status)
    "TBX 2": ("martif", "termEntry", "langSet", "<tig><term>{}</term>{}</tig>", STATUS_NOTE),
    "TBX 2, nested": (
        *("martif", "termEntry", "langSet"),
        "<ntig><termGrp><term>{}</term>{}</termGrp></ntig>",
        '<termNote type="normativeAuthorization">{}Term</termNote>',
    ),
    "TBX 3": (
        "tbx",
        "conceptEntry",
        "langSec",
        "<termSec><term>{}</term>{}</termSec>",
        STATUS_NOTE,
    ),
    "TBX 3, with tags for categories": (
        *("tbx", "conceptEntry", "langSec"),
        "<termSec><term>{}</term>{}</termSec>",
        "<min:administrativeStatus>{}Term-admn-sts</min:administrativeStatus>",
    ),
}


@pytest.mark.parametrize("name", ["a.tbx", "a.xml"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_concept_gives_one_pair_of_its_preferred_terms(import_files, dialect, name):
    root, concept_tag, language_tag, term, status = DIALECTS[dialect]
    body = ""
    for concept in CONCEPTS:
        body += f"<{concept_tag}>"
        for code, terms in concept.items():
            content = "".join(term.format(text, status.format(s) if s else "") for text, s in terms)
            body += f'<{language_tag} xml:lang="{code}">{content}</{language_tag}>'
        body += f"</{concept_tag}>\n"
    result = import_files({name: f"<{root}><text><body>{body}</body></text></{root}>"})
    assert result.rows == [("wrench", "Werkzeug"), ("bolt", "Bolzen")]
    assert result.skipped == [(2, "deprecated term", "nut")]


def test_a_multilingual_termbase_gives_the_datasets_languages(import_files, test_data):
    path = test_data / "cases/terms.tbx"
    result = import_files([path])
    assert result.rows == [("torque wrench", "Drehmomentschlüssel")]
    assert result.report.skipped == {"no target": 1}
    assert import_files([path], "fr en").rows[1] == ("rondelle", "washer")
    with pytest.raises(InputError, match="the file has de, en, fr"):
        import_files([path], "en es")
