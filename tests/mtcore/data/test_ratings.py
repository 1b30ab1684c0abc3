"""Importing MQM ratings, JSON records with error spans, and post-edits."""

import json

import pytest

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.segments import Omission
from mtcore.data.checks import check_corpus
from mtcore.data.corpus import Corpus
from mtcore.data.import_options import ImportOptions
from mtcore.data.importer import import_corpus
from mtcore.data.skipped import SkippedUnits
from mtcore.data.split import SplitOptions, split_corpus
from tests.support.shorthand import marked_spans

MQM = """system\tdoc\tseg_id\trater\tsource\ttarget\tcategory\tseverity
A\td\t1\tr\tWe see a "bird" 😀.\t😀 Wir sehen <v>einen Fisch</v>.\tAccuracy/Mistranslation\tMajor
B\td\t1\tr\tWe see a "bird" 😀.\tWir sehen einen "Vogel".\tNo-error\tNo-error
A\td\t1\tr\tWe see a "bird" 😀.\t😀 Wir <v>sehen einen</v> Fisch.\tStyle/Awkward\tMinor
A\td\t2\tr\tCome <v>now</v>.\tKomm.\tAccuracy/Omission\tMajor
"""


@pytest.fixture
def import_ratings(tmp_path):
    def import_ratings(content, name, source="en", target="de", **options):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        out = tmp_path / f"{name}.arrow"
        import_corpus([file], out, Direction(source, target), ImportOptions(**options))
        corpus = Corpus(out)
        return corpus, corpus.ratings(range(len(corpus))) if corpus.is_rated else None

    return import_ratings


@pytest.mark.parametrize(
    "content", [MQM.encode(), MQM.replace("\n", "\r\n").encode("utf-8-sig"), MQM.encode("utf-16")]
)
def test_the_rows_of_one_rating_are_gathered_and_the_worse_overlap_counts(import_ratings, content):
    corpus, (mistranslated, correct, incomplete) = import_ratings(content, "mqm.tsv")
    assert (corpus[0].source, corpus.has_references) == ('We see a "bird" 😀.', False)
    marked_words = marked_spans(mistranslated.translation, mistranslated.annotation(corpus[0]))
    assert marked_words == [("sehen ", "minor"), ("einen Fisch", "major")]
    assert (correct.system, correct.spans) == ("B", [])
    assert incomplete.annotation(corpus[2]).omissions == (Omission(5, "now", "major"),)
    assert check_corpus(corpus).flagged["duplicate"] == 0


def test_an_mqm_row_with_a_very_long_omission_is_skipped(import_ratings):
    row = f"A\td\t3\tr\t<v>{'a' * 10_001}</v>\tKurz.\tAccuracy/Omission\tMajor\n"
    corpus, ratings = import_ratings(MQM + row, "mqm.tsv")
    assert len(ratings) == 3
    assert [unit.reason for unit in SkippedUnits(corpus.path)] == ["over 10,000 characters"]


def test_json_records_may_or_may_not_have_a_reference(import_ratings):
    spans = [{"start": 2, "end": 7, "severity": "Critical"}]
    rows = [
        {"source": "A bird", "translation": "😀 Fisch", "spans": spans, "reference": "Vogel"},
        {"source": "A door", "translation": "Tür", "spans": []},
    ]
    corpus, ratings = import_ratings("\n".join(map(json.dumps, rows)), "spans.jsonl")
    assert [segment.reference for segment in corpus] == ["Vogel", None]
    assert marked_spans("😀 Fisch", ratings[0].annotation(corpus[0])) == [("Fisch", "critical")]
    rows[0]["spans"] = []
    assert (
        import_ratings("\n".join(map(json.dumps, rows)), "other.jsonl")[0].digest != corpus.digest
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"spans": [{"start": 1, "end": 9, "severity": "major"}]}, "from 1 to 9 does not fit"),
        ({"spans": [{"start": 0, "end": 1, "severity": "awful"}]}, "spans, item 1, severity"),
        ({"spans": None}, "spans"),
        ({"translation": None}, "translation"),
    ],
)
def test_a_bad_record_is_refused_with_its_line_and_the_cause(import_ratings, fields, cause):
    good = {"source": "a", "translation": "b", "spans": []}
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        import_ratings(f"{json.dumps(good)}\n{json.dumps(good | fields)}", "spans.jsonl")


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("source,mt,pe", {}),
        ("English,Machine translation,Post-edited", {}),
        ("source,translation,corrected", {}),
        ("a,b,c", {"source_column": "a", "machine_column": "b", "target_columns": ["c"]}),
    ],
)
def test_the_errors_of_a_post_edit_are_the_words_that_it_changed(import_ratings, header, options):
    corpus, [rating] = import_ratings(
        f"{header}\nTake 2.,Nimm 3.,Nimm 2.\n", "edits.csv", **options
    )
    assert (corpus.is_post_edits, corpus[0].reference) == (True, "Nimm 2.")
    assert marked_spans(rating.translation, rating.annotation(corpus[0])) == [("3", "critical")]


@pytest.mark.parametrize(("pair", "count"), [("ende", 7406), ("zhen", 7935)])
def test_the_spans_give_googles_published_segment_scores(import_ratings, test_data, pair, count):
    file = test_data / "mqm" / "google" / f"mqm_ted_{pair}.tsv"
    _, ratings = import_ratings(file.read_bytes(), file.name, pair[:2], pair[2:])
    computed = {
        (rating.system, rating.seg_id): -sum(span.penalty for span in rating.spans)
        for rating in ratings
    }
    lines = map(str.split, file.with_suffix(".avg_seg_scores.tsv").read_text().splitlines()[1:])
    published = {
        ({"ref-A": "ref", "ref-B": "refB"}.get(system, system), segment): float(score)
        for system, score, segment in lines
        if score != "None"
    }
    assert len(ratings) == len(computed) == count
    assert computed == pytest.approx(published)


def test_each_rater_has_a_row_and_a_split_keeps_a_source_in_one_part(
    import_ratings, test_data, tmp_path
):
    [archive] = (test_data / "mqm" / "google").glob("*ende*.tar.gz")
    corpus, _ = import_ratings(archive.read_bytes(), archive.name)
    assert len(corpus) == 104 * 10 * 3
    out = {part: tmp_path / part for part in ("train", "test")}
    train, test = split_corpus(corpus, out, SplitOptions(dev=0, test=300)).values()
    assert test.is_rated
    assert not {row.source for row in train} & {row.source for row in test}


def test_the_ends_of_bio_mqm_spans_are_inclusive(import_ratings, test_data):
    file = test_data / "mqm/bio/TMT_run1.json"
    records = json.loads(file.read_text())
    corpus, ratings = import_ratings(file.read_bytes(), file.name)
    assert (len(ratings), corpus.has_references, ratings[0].system) == (484, False, "TMT_run1")
    skipped = {unit.position: unit.reason for unit in SkippedUnits(corpus.path)}
    assert set(skipped.values()) == {"errors of another text"}
    records = [record for number, record in enumerate(records, 1) if number not in skipped]
    for record, rating in zip(records, ratings, strict=True):
        errors = [error for error in record["target_errors"] if error["severity"] != "Neutral"]
        marked = [rating.translation[span.start : span.end] for span in rating.spans]
        assert [text.strip() for text in marked if text] == [e["term"].strip() for e in errors]
    with pytest.raises(InputError, match="the file has en → de"):
        import_ratings(file.read_bytes(), file.name, "en", "fr")


def test_a_bio_mqm_omission_is_marked_in_the_source(import_ratings):
    omission = {
        "startIndex": 5,
        "endIndex": 7,
        "error_subcategory": "Omission",
        "severity": "Major",
    }
    errors = [omission, omission | {"error_subcategory": ""}]
    record = {"source": "Come now", "target": "Komm", "target_errors": [], "source_errors": errors}
    corpus, [rating] = import_ratings(json.dumps([record]), "a.json")
    assert rating.annotation(corpus[0]).omissions == (Omission(4, "now", "major"),)


@pytest.mark.parametrize(
    ("name", "count", "row", "errors"),
    [
        ("2021_en-de", 9886, 2, [("UN sagt,", "major"), ("Anti-Pakistan-Kämpfern", "major")]),
        ("2022_en-de_dev", 1005, 0, [("Schießen", "major")]),
        ("2022_en-de_test", 511, 0, [("zum", "major")]),
    ],
)
def test_wmt_qe_tables_are_ratings(import_ratings, test_data, name, count, row, errors):
    file = test_data / f"mqm/wmt-qe/{name}_processed.tsv"
    corpus, ratings = import_ratings(file.read_bytes(), file.name)
    assert len(ratings) == count
    assert marked_spans(ratings[row].translation, ratings[row].annotation(corpus[row])) == errors
    assert corpus[row].reference != ratings[row].translation
    assert not any("\t" in segment.source for segment in corpus)


def test_a_wmt_qe_row_whose_errors_are_incomplete_is_refused(import_ratings):
    row = "A\td\t1\tr\tYes\tJa\t{}\t2\tminor\n"
    with pytest.raises(InputError, match="line 2: a row needs a start, an end and a severity"):
        import_ratings(row.format("0") + row.format("0 1"), "a.tsv")


def test_the_columns_of_a_wmt_qe_table_are_found_by_name(import_ratings):
    table = "Errors,End IDs,Start IDs,Note,Target,Source\nmajor,4,0,x,Nein danke,Yes please\n"
    corpus, [rating] = import_ratings(table, "a.csv")
    assert marked_spans(rating.translation, rating.annotation(corpus[0])) == [("Nein", "major")]
