"""Comparisons of runs, and their exports."""

import csv
import io
import json

import pyarrow as pa
import pytest
from sacrebleu import corpus_chrf

from mtcore.data.arrow_file import ArrowFileWriter
from mtcore.data.skipped import SkippedUnits, skipped_units_path
from mtcore.data.system_output import align_translations
from tests.support.texts import PAIRS, tsv

ROWS = [*PAIRS[:39], ("=1+1 <script>x</script>", "=2 <pad> & 100%")]
REFERENCES = [target for _, target in ROWS]
POOR = [text.replace("Vogel", "Hund").replace("Tür", "Wand") for text in REFERENCES]
GOOD = ["Nichts davon.", *REFERENCES[1:]]
UNSAFE_NAME = "=HYPERLINK(1) <b>_&"


@pytest.fixture
def query(stored):
    test = stored.dataset(tsv(ROWS), "exam.tsv")
    runs = [
        stored.scored(test, old=POOR),
        stored.scored(test, **{UNSAFE_NAME: GOOD, "items": POOR}),
    ]
    return "?" + "&".join(f"run={run.pk}" for run in runs)


def test_systems_of_different_runs_are_tested_against_a_baseline(api, stored, query):
    glossary = stored.dataset(tsv([("bird", "Vogel"), ("hospital", "Krankenhaus")]))
    comparison = api.get(f"/api/v1/compare/{query}&glossary={glossary.pk}").json()["comparison"]
    _, good, same = (system["scores"]["chrf"] for system in comparison["systems"])
    gain = corpus_chrf(GOOD, [REFERENCES]).score - corpus_chrf(POOR, [REFERENCES]).score
    assert (good["change"], good["trend"]) == (pytest.approx(gain), "better")
    assert (same["p_value"], same["trend"]) == (1, "level")
    assert comparison["verdict"].startswith(
        f"“{UNSAFE_NAME}”, the best of 2, is better than “old” by {gain:.1f} chrF"
    )
    [regression] = comparison["regressions"]
    assert [output["text"] for output in regression["segment"]["outputs"].values()] == [
        POOR[0],
        GOOD[0],
    ]
    assert [system["terms"]["missed"] for system in comparison["systems"][:2]] == [
        {"bird": 10},
        {"bird": 1},
    ]
    assert list(comparison["options"]) == ["systems"]

    swapped = api.get(f"/api/v1/compare/{query}&baseline=1").json()["comparison"]
    assert "is worse than" in swapped["verdict"]


@pytest.mark.parametrize(
    ("first", "second", "ending"),
    [
        (GOOD, REFERENCES, "ahead of “a” by"),
        (REFERENCES, GOOD, "behind “a” by"),
        (GOOD, GOOD, "same chrF."),
    ],
)
def test_a_difference_in_one_sentence_is_not_significant(api, stored, first, second, ending):
    run = stored.scored(stored.dataset(tsv(ROWS)), a=first, b=second)
    verdict = api.get(f"/api/v1/compare/?run={run.pk}").json()["comparison"]["verdict"]
    assert ending in verdict
    assert verdict.endswith("which could be chance.") == (first != second)


def test_every_export_escapes_formulas_and_markup(download, pages, query):
    scores = list(csv.DictReader(io.StringIO(download(f"/api/v1/compare/csv/{query}&baseline=1"))))
    assert {row["system"] for row in scores} == {"old", f"'{UNSAFE_NAME}", "items"}
    assert float(scores[0]["change"]) < 0
    run = query.rpartition("=")[2]
    last = list(csv.reader(io.StringIO(download(f"/api/v1/runs/{run}/translations/0.csv"))))[-1]
    assert last[1:4] == [f"'{ROWS[-1][0]}", f"'{REFERENCES[-1]}", f"'{REFERENCES[-1]}"]
    latex = download(f"/api/v1/compare/latex/{query}")
    assert r"=HYPERLINK(1) $<$b$>$\_\&" in latex
    assert latex.count(r"\toprule") == latex.count(r"\bottomrule") == 3
    report = download(f"/api/v1/compare/html/{query}")
    assert "&lt;b&gt;_&amp;" in report
    assert not [part for part in ("<script", "<link", "src=", "href=") if part in report]
    assert "&lt;script&gt;" in pages.get(f"/runs/{run}/heatmap/?segment=40").text


def test_the_heatmap_shows_rewards_under_any_map(pages, stored):
    run = stored.scored(stored.dataset(tsv(ROWS)), mine=POOR)
    for name, weight in (("mqm", -5), ("graded", 2)):
        page = pages.get(f"/runs/{run.pk}/heatmap/?segment=1&rewards={name}").text
        assert f'data-reward="{weight}">Hund<' in page


def test_runs_with_no_test_set_in_common_are_refused(api, stored):
    runs = [stored.scored(stored.dataset(tsv(ROWS[:n])), mine=POOR[:n]).pk for n in (5, 6)]
    assert "no test set in common" in api.get("/api/v1/compare/", {"run": runs}).json()["detail"]
    assert "not succeeded" in api.get("/api/v1/compare/", {"run": stored.run().pk}).json()["detail"]


def test_an_id_that_is_too_large_for_the_database_is_a_bad_request(api):
    assert api.get(f"/api/v1/compare/?run={10**30}").status_code == 400
    assert api.post("/api/v1/evaluations/", {"run": [10**30], "kind": "ab"}).status_code == 400


def test_error_rates_of_an_old_run_are_counted_again_beside_a_new_run(api, stored):
    test = stored.dataset(tsv(ROWS), "exam.tsv")
    old, new = (stored.scored(test, **{name: POOR}) for name in ("old", "new"))
    profiles = json.loads(old.folder.profiles(0).read_text())
    del profiles["old"]["words_counted_in"]
    profiles["old"]["errors"]["major"] = 0.1
    old.folder.profiles(0).write_text(json.dumps(profiles))
    comparison = api.get(f"/api/v1/compare/?run={old.pk}&run={new.pk}").json()["comparison"]
    first, second = comparison["systems"]
    assert first["errors"] == second["errors"]
    assert (first["errors"]["major"] > 1, first["words_counted_in"]) == (True, "references")


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("out.txt", "Eins\n\nDrei", None),
        ("out.tsv", "en\tde\nYes\tEins\nNo\t\nYes\tDrei", None),
        ("out.tsv", "en\tde\nYes\t\nNo\tZwei\nYes\tDrei", "upload the file again"),
        ("out.csv", "id,text\n1,Eins\n2,\n3,Drei", "upload the file again"),
    ],
)
def test_an_old_import_is_scored_only_if_its_empty_translations_can_be_placed(
    api, stored, name, text, problem
):
    test = stored.dataset("en\tde\nYes\tJa\nNo\tNein\nYes\tDoch", checked=False)
    system = stored.dataset(text, name, checked=False)
    units = pa.RecordBatch.from_pylist([unit._asdict() for unit in SkippedUnits(system.path)])
    as_in_version_1 = ArrowFileWriter(skipped_units_path(system.path), units.schema)
    as_in_version_1.write(units)
    as_in_version_1.finish({})
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": [test.pk]}
    response = api.post("/api/v1/runs/", {"spec": spec | {"systems": {"A": system.pk}}})
    assert response.status_code == (400 if problem else 201)
    if problem:
        assert problem in response.text
    else:
        assert align_translations(test.corpus(), system.corpus()).texts == ["Eins", "", "Drei"]
