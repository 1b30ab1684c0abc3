import json

import pytest

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.segments import Omission
from mtcore.data.checks import check_corpus
from mtcore.data.corpus import Corpus
from mtcore.data.import_options import ImportOptions
from mtcore.data.importer import import_corpus
from mtcore.data.split import SplitOptions, split_corpus
from tests.support.shorthand import marked

MQM = """system\tdoc\tseg_id\trater\tsource\ttarget\tcategory\tseverity
A\td\t1\tr\tWe see a "bird" 😀.\t😀 Wir sehen <v>einen Fisch</v>.\tAccuracy/Mistranslation\tMajor
B\td\t1\tr\tWe see a "bird" 😀.\tWir sehen einen "Vogel".\tNo-error\tNo-error
A\td\t1\tr\tWe see a "bird" 😀.\t😀 Wir <v>sehen einen</v> Fisch.\tStyle/Awkward\tMinor
A\td\t2\tr\tCome <v>now</v>.\tKomm.\tAccuracy/Omission\tMajor
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name, source="en", target="de", **options):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        out = tmp_path / f"{name}.arrow"
        import_corpus([file], out, Direction(source, target), ImportOptions(**options))
        corpus = Corpus(out)
        return corpus, corpus.ratings(range(len(corpus))) if corpus.is_rated else None

    return read


@pytest.mark.parametrize(
    "saved", [MQM.encode(), MQM.replace("\n", "\r\n").encode("utf-8-sig"), MQM.encode("utf-16")]
)
def test_the_rows_of_one_rating_are_gathered_and_the_worse_overlap_counts(read, saved):
    corpus, (wrong, right, short) = read(saved, "mqm.tsv")
    assert (corpus[0].source, corpus.has_references) == ('We see a "bird" 😀.', False)
    found = marked(wrong.translation, wrong.annotation(corpus[0]))
    assert found == [("sehen ", "minor"), ("einen Fisch", "major")]
    assert (right.system, right.spans) == ("B", [])
    assert short.annotation(corpus[2]).omissions == (Omission(5, "now", "major"),)
    assert check_corpus(corpus).flagged["duplicate"] == 0


def test_json_records_may_or_may_not_have_a_reference(read):
    spans = [{"start": 2, "end": 7, "severity": "Critical"}]
    rows = [
        {"source": "A bird", "translation": "😀 Fisch", "spans": spans, "reference": "Vogel"},
        {"source": "A door", "translation": "Tür", "spans": []},
    ]
    corpus, ratings = read("\n".join(map(json.dumps, rows)), "spans.jsonl")
    assert [segment.reference for segment in corpus] == ["Vogel", None]
    assert marked("😀 Fisch", ratings[0].annotation(corpus[0])) == [("Fisch", "critical")]
    rows[0]["spans"] = []
    assert read("\n".join(map(json.dumps, rows)), "other.jsonl")[0].digest != corpus.digest


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"spans": [{"start": 1, "end": 9, "severity": "major"}]}, "from 1 to 9 does not fit"),
        ({"spans": [{"start": 0, "end": 1, "severity": "awful"}]}, "spans.0.severity"),
        ({"spans": None}, "spans"),
        ({"translation": None}, "translation"),
    ],
)
def test_a_bad_record_is_named(read, fields, cause):
    good = {"source": "a", "translation": "b", "spans": []}
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(f"{json.dumps(good)}\n{json.dumps(good | fields)}", "spans.jsonl")


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("source,mt,pe", {}),
        ("English,Machine translation,Post-edited", {}),
        ("source,translation,corrected", {}),
        ("a,b,c", {"source_column": "a", "machine_column": "b", "target_columns": ["c"]}),
    ],
)
def test_a_post_edits_errors_are_what_it_changed(read, header, options):
    corpus, [rating] = read(f"{header}\nTake 2.,Nimm 3.,Nimm 2.\n", "edits.csv", **options)
    assert (corpus.is_post_edits, corpus[0].reference) == (True, "Nimm 2.")
    assert marked(rating.translation, rating.annotation(corpus[0])) == [("3", "critical")]


@pytest.mark.parametrize(("pair", "count"), [("ende", 7406), ("zhen", 7935)])
def test_the_spans_give_googles_published_segment_scores(read, test_data, pair, count):
    file = test_data / "mqm" / "google" / f"mqm_ted_{pair}.tsv"
    _, ratings = read(file.read_bytes(), file.name, pair[:2], pair[2:])
    ours = {(one.system, one.seg_id): -sum(span.penalty for span in one.spans) for one in ratings}
    lines = map(str.split, file.with_suffix(".avg_seg_scores.tsv").read_text().splitlines()[1:])
    published = {
        ({"ref-A": "ref", "ref-B": "refB"}.get(system, system), segment): float(score)
        for system, score, segment in lines
        if score != "None"
    }
    assert len(ratings) == len(ours) == count
    assert ours == pytest.approx(published)


def test_three_raters_stay_apart_and_a_split_keeps_each_source_whole(read, test_data, tmp_path):
    [archive] = (test_data / "mqm" / "google").glob("*ende*.tar.gz")
    corpus, _ = read(archive.read_bytes(), archive.name)
    assert len(corpus) == 104 * 10 * 3
    out = {part: tmp_path / part for part in ("train", "test")}
    train, test = split_corpus(corpus, out, SplitOptions(dev=0, test=300)).values()
    assert test.is_rated
    assert not {row.source for row in train} & {row.source for row in test}
