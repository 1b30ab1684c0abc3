"""Each translation of an outside system is scored against its own reference."""

import csv
import io
import json
import os
import random
import sys
from functools import partial
from types import SimpleNamespace

import polib
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from sacrebleu import sacrebleu as sacrebleu_command

from mtcore.core.errors import SpecError
from mtcore.reporting.results import SegmentOutputs
from tests.support.texts import PAIRS, tsv

METRICS = ["bleu", "chrf", "ter"]


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


@pytest.fixture
def sacrebleu_scores(write, monkeypatch, tmp_path):
    """Runs the sacreBLEU command in this process."""

    def run(references, texts):
        files = [write("command.ref", lines(references)), "-i", write("command.hyp", lines(texts))]
        monkeypatch.setattr(sys, "argv", ["sacrebleu", *files, "-m", *METRICS, "-w", "8"])
        monkeypatch.setenv("NO_COLOR", "1")
        printed = tmp_path / "command.json"
        with monkeypatch.context() as streams:
            # The command opens its standard streams again by their descriptors.
            for name, path in (("stdin", os.devnull), ("stdout", printed)):
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC)
                streams.setattr(sys, name, SimpleNamespace(fileno=descriptor.__int__))
            sacrebleu_command.main()
            sys.stdin.close()
            sys.stdout.close()
        return pytest.approx([metric["score"] for metric in json.loads(printed.read_text())])

    return run


def scores(done):
    return [result.score for result in done.finished.results]


def outputs(done):
    with done.run.folder.translations(0).open() as file:
        return [SegmentOutputs.model_validate_json(line).outputs["mine"].text for line in file]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def as_xlsx(rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return content.getvalue()


def records(rows):
    header, *rows = rows
    return [{name: cell or None for name, cell in zip(header, row, strict=True)} for row in rows]


def as_parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records(rows)), content)
    return content.getvalue()


def as_catalogue(pairs, file_class=polib.POFile, entry_class=polib.POEntry):
    catalogue = file_class()
    catalogue.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    for number, (source, text) in enumerate(pairs):
        catalogue.append(entry_class(msgctxt=str(number), msgid=source, msgstr=text))
    return catalogue


TABLES = {
    "tsv": lambda rows: lines(map("\t".join, rows)),
    "csv": as_csv,
    "xlsx": as_xlsx,
    "jsonl": lambda rows: lines(map(json.dumps, records(rows))),
    "json": lambda rows: json.dumps(records(rows)),
    "parquet": as_parquet,
}
XML = {  # the document, and one unit
    "tmx": (
        "<tmx><body>{}</body></tmx>",
        '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>',
    ),
    "xliff 1": (
        '<xliff><file source-language="en" target-language="de">{}</file></xliff>',
        "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
    ),
    "xliff 2": (
        '<xliff srcLang="en" trgLang="de"><file>{}</file></xliff>',
        "<unit><segment><source>{}</source><target>{}</target></segment></unit>",
    ),
    "tbx": (
        "<martif><text><body>{}</body></text></martif>",
        '<termEntry><langSet xml:lang="en"><tig><term>{}</term></tig></langSet>'
        '<langSet xml:lang="de"><tig><term>{}</term></tig></langSet></termEntry>',
    ),
    "wmt": (
        "<dataset>{}</dataset>",
        '<doc><src lang="en"><seg>{}</seg></src><ref lang="de"><seg>{}</seg></ref></doc>',
    ),
}
LAYOUTS = [
    *("lines", "aligned lines", "keyed json", "po", "mo", *XML),
    *(f"{table} {columns}" for table in TABLES for columns in ("en,de", "id,mt", "mt")),
]


def system_files(layout, pairs):
    """The files of a system, by name, and their import options."""
    sources, texts = zip(*pairs, strict=True)
    if layout == "lines":
        return {"mine.txt": lines(texts)}, {}
    if layout == "aligned lines":
        return {"mine.en": lines(sources), "mine.de": lines(texts)}, {}
    if layout == "keyed json":
        sides = {"en.json": sources, "de.json": texts}
        return {
            name: json.dumps({f"page.text_{row}": text for row, text in enumerate(side)})
            for name, side in sides.items()
        }, {}
    if layout == "po":
        return {"mine.po": str(as_catalogue(pairs))}, {}
    if layout == "mo":
        return {"mine.mo": as_catalogue(pairs, polib.MOFile, polib.MOEntry).to_binary()}, {}
    if layout in XML:
        document, unit = XML[layout]
        return {"mine.xml": document.format("".join(unit.format(*pair) for pair in pairs))}, {}
    suffix, header = layout.split()
    names = header.split(",")
    columns = {"en": sources, "de": texts, "mt": texts, "id": map(str, range(1, len(texts) + 1))}
    content = TABLES[suffix]([names, *zip(*(columns[name] for name in names), strict=True)])
    return {f"mine.{suffix}": content}, {"source_column": "mt"} if "mt" in names else {}


@pytest.fixture
def system(tmp_path):
    def system(layout, pairs):
        files, options = system_files(layout, pairs)
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return {"mine": {"files": [str(tmp_path / name) for name in files], **options}}

    return system


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_equal_sacrebleus_wherever_the_empty_translations_lie(
    launch, write, system, sacrebleu_scores, monkeypatch, layout
):
    monkeypatch.setattr("mtcore.analysis.significance._RESAMPLE_COUNT", 1)
    rng = random.Random(layout)
    count = 9
    random_rows = (rng.sample(range(count), rng.randint(1, count - 2)) for _ in range(4))
    for empty_rows in ([0], [count - 1], *random_rows):
        pairs = rng.sample(rng.sample(PAIRS, 6) * 2, count)  # so some sources repeat
        sources, references = zip(*pairs, strict=True)
        texts = [
            "" if row in empty_rows else f"{reference} {rng.choice(PAIRS)[1][: row * 2]}".strip()
            for row, reference in enumerate(references)
        ]
        score = partial(
            launch,
            "score",
            test=[write("exam.tsv", tsv(pairs))],
            metrics=METRICS,
            systems=system(layout, list(zip(sources, texts, strict=True))),
        )
        if layout == "xlsx mt" and not texts[-1]:  # the file is the same as if a row were missing
            with pytest.raises(SpecError, match="does not save the empty rows at its end"):
                score()
            continue
        done = score()
        assert outputs(done) == texts
        assert scores(done) == sacrebleu_scores(references, texts)


@pytest.fixture
def score_pairs(launch, write):
    def score_pairs(test_pairs, system_pairs):
        test, mine = write("exam.tsv", tsv(test_pairs)), write("mine.tsv", tsv(system_pairs))
        return outputs(launch("score", test=[test], systems={"mine": mine}))

    return score_pairs


def test_translations_of_a_repeated_source_are_matched_in_order(score_pairs):
    long = "The same start. " * 20
    test = [("Yes", "Ja"), (f"{long}A", "A"), ("Yes", "Doch"), (f"{long}B", "B")]
    mine = [(f"{long}B", ""), ("Yes", ""), (f"{long}A", "Ah"), ("Yes", "Doch")]
    assert score_pairs(test, mine) == ["", "Ah", "Doch", ""]


def test_the_translation_of_a_row_that_the_test_set_skipped_is_not_given_to_another(score_pairs):
    test = [("Yes", ""), ("No", "Nein"), ("Yes", "Doch")]
    assert score_pairs(test, [("Yes", "Ja"), ("No", "Nee"), ("Yes", "Doch")]) == ["Nee", "Doch"]
    assert score_pairs(test, [("No", "Nee"), ("Yes", "Doch")]) == ["Nee", "Doch"]


def test_sources_match_whatever_a_format_kept_of_their_spaces_and_inline_codes(score_pairs):
    test = [("Save  it", "Sichern"), ("Page 2", "Seite 2")]
    mine = [('<g id="1">Page</g> 2', "Blatt 2"), ("Save it", "Speichern")]
    assert score_pairs(test, mine) == ["Speichern", "Blatt 2"]


def test_a_missing_translation_is_refused_by_its_number_although_another_row_is_empty(score_pairs):
    with pytest.raises(SpecError, match="no translation of segment 2 of"):
        score_pairs(PAIRS[:3], [PAIRS[0], PAIRS[2], (PAIRS[5][0], "")])


@pytest.mark.parametrize("layout", ["lines", "tsv en,de", "csv id,mt"])
def test_a_translation_over_the_length_limit_is_refused_and_not_scored_as_empty(
    prepare, write, system, layout
):
    mine = system(layout, [PAIRS[0], (PAIRS[1][0], "ja " * 4000), PAIRS[2]])
    with pytest.raises(SpecError, match=r"segment 2 of .* \(over 10,000 characters\)"):
        prepare("score", test=[write("exam.tsv", tsv(PAIRS[:3]))], systems=mine)


def test_an_untranslated_xliff_unit_is_empty_only_if_its_target_is(launch, write):
    def score(first_target):
        document, unit = XML["xliff 1"]
        units = unit.replace("<target>", '<target state="new">').format(PAIRS[0][0], first_target)
        mine = write("mine.xlf", document.format(units + unit.format(*PAIRS[1])))
        return launch("score", test=[write("exam.tsv", tsv(PAIRS[:2]))], systems={"mine": mine})

    assert outputs(score("")) == ["", PAIRS[1][1]]
    with pytest.raises(SpecError, match=r"segment 1 of .* \(state new\)"):
        score("Ein Vorschlag")


def test_a_file_whose_translations_are_all_empty_is_not_scored_by_its_sources(score_pairs):
    with pytest.raises(SpecError, match="only the sources"):
        score_pairs(PAIRS[:3], [(source, "") for source, _ in PAIRS[:3]])


def test_post_edits_are_not_scored_as_a_systems_translations(prepare, write):
    rows = [(source, "Fisch", target) for source, target in PAIRS[:3]]
    mine = write("mine.tsv", tsv(rows, "source\tmt\tpost_edit"))
    with pytest.raises(SpecError, match="ratings or post-edits"):
        prepare("score", test=[write("exam.tsv", tsv(PAIRS[:3]))], systems={"mine": mine})


def test_a_title_and_a_repeated_header_are_not_translations(launch, write):
    text = "Vendor,A\nid,mt\n1,Eins\n\nid,mt\n2,\n3,Drei\n"
    mine = {"files": [write("mine.csv", text)], "source_column": "mt"}
    done = launch("score", test=[write("exam.tsv", tsv(PAIRS[:3]))], systems={"mine": mine})
    assert outputs(done) == ["Eins", "", "Drei"]


WITH_BLANK_LINES = [("", ""), *PAIRS[:2], ("", ""), PAIRS[2], (PAIRS[3][0], ""), PAIRS[4]]
A, B, C, D, E = (target.replace("Vogel", "Vogel hier") for _, target in PAIRS[:5])


@pytest.fixture
def score_lines(launch, write):
    def score_lines(texts):
        sources, references = zip(*WITH_BLANK_LINES, strict=True)
        test = [[write("exam.en", lines(sources)), write("exam.de", lines(references))]]
        mine = write("mine.txt", lines(texts))
        return launch("score", test=test, metrics=METRICS, systems={"mine": mine})

    return score_lines


@pytest.mark.parametrize(
    "texts",
    [
        ["", A, B, "", C, "", E],
        ["", A, "", "", C, "", ""],
        ["Guten Tag", A, B, ".", C, D, E],
    ],
)
def test_aligned_files_with_blank_lines_score_as_in_sacrebleu(score_lines, sacrebleu_scores, texts):
    done = score_lines(texts)
    assert outputs(done) == [texts[line] for line in (1, 2, 4, 6)]
    assert scores(done) == sacrebleu_scores([target for _, target in WITH_BLANK_LINES], texts)
    assert ("text on 3 of the lines that have no reference" in done.notes) == bool(texts[0])


def test_a_system_may_leave_out_the_blank_lines_of_the_test_set_and_end_with_its_own(score_lines):
    assert outputs(score_lines([A, B, C, E, ""])) == [A, B, C, E]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([A, B, C, D, E], "it has 5 lines, and the test set has 4 segments on 7 lines"),
        ([A, B, C, E, "", "", ""], "could match either"),
    ],
)
def test_lines_whose_places_are_not_certain_are_refused(score_lines, texts, message):
    with pytest.raises(SpecError, match=message):
        score_lines(texts)
