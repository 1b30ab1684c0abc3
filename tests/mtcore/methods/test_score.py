import csv
import json
import tracemalloc
from collections import defaultdict

import pytest
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

from mtcore.analysis.glossary import check_terms
from mtcore.analysis.significance import half_interval, p_value
from mtcore.cli.main import main
from mtcore.core.errors import SpecError
from mtcore.reporting.results import SegmentOutputs
from tests.support.shorthand import segment
from tests.support.texts import PAIRS, tsv


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


def profiles(done):
    return json.loads(done.run.folder.profiles(0).read_text())


@pytest.mark.parametrize("pair", ["en-de", "zh-en"])
def test_published_scores_are_reproduced(launch, test_data, pair):
    folder = test_data / "published"
    rows = [
        row
        for row in csv.DictReader((folder / "expected.tsv").open(), delimiter="\t")
        if row["pair"] == pair
    ]
    done = launch(
        "score",
        source_lang=pair[:2],
        target_lang=pair[3:],
        test=[[str(folder / rows[0][column]) for column in ("source_file", "reference_files")]],
        systems={row["system"]: str(folder / row["hypothesis_file"]) for row in rows},
    )
    assert len(rows) == 10
    # AIRC's file starts with a byte-order mark, which WMT's chrF counted as a character.
    slack = {("AIRC", "chrF"): 1e-4}
    assert {(result.system, result.metric): result.score for result in done.finished.results} == {
        (row["system"], row["metric"].lower()): pytest.approx(
            float(row["published_value"]), abs=slack.get((row["system"], row["metric"]), 1e-9)
        )
        for row in rows
    }


def test_p_values_and_intervals_are_sacrebleus(launch, write):
    references = [target for _, target in PAIRS[:79]]
    systems = {
        name: [PAIRS[i + 1][1] if i % gap == 1 else text for i, text in enumerate(references)]
        for name, gap in (("a", 3), ("b", 4), ("c", 9))
    }
    done = launch(
        "score",
        test=[write("all.tsv", tsv(PAIRS[:79]))],
        metrics=["bleu", "chrf", "ter"],
        systems={name: write(f"{name}.txt", lines(texts)) for name, texts in systems.items()},
    )
    metrics = {"bleu": BLEU(), "chrf": CHRF(), "ter": TER()}
    theirs = PairedTest(list(systems.items()), metrics, [references], test_type="bs")()[1]
    scores, seen = defaultdict(dict), []
    for result in done.finished.results:
        scores[result.metric][result.system] = result.score
    for metric, column in zip(metrics, list(theirs.values())[1:], strict=True):
        resamples = {name: profiles(done)[name]["resamples"][metric] for name in systems}
        for name, expected in list(zip(systems, column, strict=True))[1:]:
            seen.append(
                p_value(scores[metric][name] - scores[metric]["a"], resamples["a"], resamples[name])
            )
            assert seen[-1] == pytest.approx(expected.p_value, abs=0.0011)
            assert half_interval(resamples[name]) == pytest.approx(expected.ci, abs=1e-3)
    assert min(seen) < 0.05 < max(seen)


def test_a_system_does_not_differ_from_itself():
    assert p_value(0, [1, 2], [1, 2]) == 1


THREE = [
    ("Room 12 is free", "Zimmer 12 ist frei"),
    ("At 7 pm", "Um 19 Uhr"),
    ("Hello %s, welcome to our house", "Hallo %s, willkommen"),
]


def outputs(done):
    rows = map(
        SegmentOutputs.model_validate_json, done.run.folder.translations(0).read_text().splitlines()
    )
    return [row.outputs["mine"].text for row in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.txt", "Eins\n\nDrei\n"),
        ("mine.tsv", tsv([(THREE[2][0], "Drei"), (THREE[1][0], ""), (THREE[0][0], "Eins")])),
    ],
)
def test_an_empty_translation_counts_and_shifts_nothing(launch, write, name, text):
    done = launch(
        "score", test=[write("three.tsv", tsv(THREE))], systems={"mine": write(name, text)}
    )
    assert outputs(done) == ["Eins", "", "Drei"]


def test_translations_that_do_not_line_up_are_refused_at_launch(prepare, write):
    with pytest.raises(SpecError, match=r"systems\.mine: it has 2 lines, and the test set has 3"):
        prepare(
            "score",
            test=[write("three.tsv", tsv(THREE))],
            systems={"mine": write("mine.txt", "a\nb\n")},
        )


def test_error_rates_lengths_and_lost_numbers_are_as_counted_by_hand(launch, write):
    mine = write("mine.txt", lines(["Zimmer 21 ist frei", "Um 19 Uhr", "Hallo, willkommen"]))
    result = profiles(
        launch("score", test=[write("three.tsv", tsv(THREE))], systems={"mine": mine})
    )["mine"]
    # A changed number and a dropped placeholder, for ten words of the references.
    # The 7 is not due: the reference has 19.
    assert result["errors"] == {"minor": 0, "major": 0, "critical": pytest.approx(200 / 10)}
    assert result["lost"] == {"number": 1, "placeholder": 1}
    assert {label: bucket["segments"] for label, bucket in result["by_length"].items()} == {
        "1–5": 2,
        "6–10": 1,
    }


@pytest.mark.parametrize("last_line", ["Hallo %s, willkommen", "Hallo %s", "Tschüs", ""])
def test_a_system_that_loops_has_no_fewer_errors(launch, write, last_line):
    texts = ["Raum 12 ist leer", "Um 19 Uhr", last_line]
    systems = {"plain": lines(texts), "looping": "\n".join(texts) + " ja" * 200}
    done = launch(
        "score",
        test=[write("three.tsv", tsv(THREE))],
        systems={name: write(f"{name}.txt", text) for name, text in systems.items()},
    )
    plain, looping = (profiles(done)[name]["errors"] for name in systems)
    assert looping["major"] > plain["major"]
    assert sum(looping.values()) > sum(plain.values())


def test_the_memory_of_a_score_run_is_small_for_each_segment(prepare, write, monkeypatch):
    monkeypatch.setattr("mtcore.analysis.significance._RESAMPLE_COUNT", 1)
    pairs = [(f"{source} {n}", f"{target} {n}") for n in range(10) for source, target in PAIRS]
    mine = write("mine.txt", lines(target.lower() for _, target in pairs))
    prepared = prepare("score", test=[write("exam.tsv", tsv(pairs))], systems={"mine": mine})
    tracemalloc.start()
    try:
        prepared.execute()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes / len(pairs) < 5000


def test_a_score_run_that_is_out_of_memory_gets_no_advice_about_training(
    write, tmp_path, monkeypatch, capsys
):
    def execute(run):
        raise MemoryError

    monkeypatch.setenv("ERRATA_HOME", str(tmp_path))
    monkeypatch.setattr("mtcore.cli.main.execute", execute)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("faulthandler.register", lambda *_: None)
    test = write("three.tsv", tsv(THREE))
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": [test]}
    spec_file = write("spec.json", json.dumps(spec | {"systems": {"mine": test}}))
    assert main(["run", spec_file, "--out", str(tmp_path / "out")]) == 1
    printed = " ".join("".join(capsys.readouterr()).split())
    assert "out of memory; score fewer systems" in printed
    assert "LoRA" not in printed


def test_a_glossary_term_is_whole_words_and_its_target_may_be_inflected():
    glossary = [
        segment("table", "Tisch"),
        segment("green door", "grüne Tür"),
        segment("公园", "Park"),
    ]
    result = check_terms(
        glossary,
        [
            ("A Table.", "Zwei Tische."),
            ("The table", "Die Tabelle"),
            ("Vegetables", "Gemüse"),
            ("我们去公园吧", "Garten"),
        ],
    )
    assert (result.due, result.missed) == (3, {"table": 1, "公园": 1})
