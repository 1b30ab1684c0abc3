"""Flagging suspicious rows, and making a cleaned copy."""

import pytest

from mtcore.core.errors import InputError
from mtcore.data.checks import check_corpus, clean_corpus, flagged_rows
from mtcore.data.corpus import delete_corpus

SENTENCE = "The train to the airport leaves every ten minutes."
ROWS = [
    (SENTENCE, "Der Zug zum Flughafen fährt alle zehn Minuten ab."),
    ("Thank you very much.", "Vielen Dank dafür."),
    ("Thank you very much.", "Vielen Dank dafür."),
    ("Thank you very much.", "Herzlichen Dank."),
    (SENTENCE, SENTENCE.lower()),
    ("2024", "2024"),
    (
        SENTENCE,
        "Alle zehn Minuten fährt ein Zug dorthin.",
        "Le train pour l'aéroport part toutes les dix minutes.",
    ),
    ("Good morning to you.", "Guten Morgen dir."),
    (
        "Flight 815 leaves gate 23 at 14:45, and lands some 19 hours later if all goes well.",
        "Nein.",
    ),
    ("See you tomorrow.", "Wir sehen uns morgen."),
]


def test_each_check_flags_its_own_row(make_corpus):
    corpus = make_corpus(ROWS)
    fractions = []
    summary = check_corpus(corpus, fractions.append)
    rows_by_flag = {flag: flagged_rows(corpus, flag).rows.tolist() for flag in summary.flagged}
    assert rows_by_flag == {
        "duplicate": [2],
        "untranslated": [4],
        "wrong_language": [6],
        "misaligned": [8],
    }
    assert (summary.rows, summary.clean, fractions[-1]) == (10, 6, 1)
    assert flagged_rows(corpus, "duplicate")[:10] == [(2, corpus[2])]
    source_counts = {length_bin.start: length_bin.sources for length_bin in summary.lengths}
    assert {start: count for start, count in source_counts.items() if count} == {
        0: 1, 10: 1, 20: 4, 50: 3, 75: 1,
    }  # fmt: skip
    assert sum(length_bin.references for length_bin in summary.lengths) == 11


def test_the_result_is_cached_until_the_content_changes(make_corpus, tmp_path):
    first = check_corpus(make_corpus(ROWS))
    assert check_corpus(make_corpus(ROWS), lambda _: pytest.fail("checked again")) == first
    assert check_corpus(make_corpus(ROWS[:2])).clean == 2
    delete_corpus(tmp_path / "corpus.arrow")
    assert not list(tmp_path.iterdir())


def test_a_cleaned_copy_drops_the_rows_with_the_chosen_flags(make_corpus, tmp_path):
    corpus = make_corpus(ROWS)
    assert list(clean_corpus(corpus, tmp_path / "all")) == corpus.take([0, 1, 3, 5, 7, 9])
    assert len(clean_corpus(corpus, tmp_path / "some", ["duplicate"])) == 9
    with pytest.raises(InputError, match="no check 'dupes'"):
        clean_corpus(corpus, tmp_path / "none", ["dupes"])
    with pytest.raises(InputError, match="would be empty"):
        clean_corpus(make_corpus([ROWS[4]], "copied"), tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_a_corpus_of_sources_only_is_checked_too(make_corpus):
    summary = check_corpus(make_corpus([(SENTENCE,), (SENTENCE,), (ROWS[0][1],)]))
    assert summary.flagged == {
        "duplicate": 1,
        "untranslated": 0,
        "wrong_language": 1,
        "misaligned": 0,
    }


def test_a_copy_between_variants_of_one_language_is_a_translation(make_corpus):
    assert check_corpus(make_corpus([(SENTENCE, SENTENCE)], languages="en-US en-GB")).clean == 1
