"""Imports and checks on public corpora, and on files that real tools wrote."""

import json
import re

import numpy as np
import pytest

from mtcore.core.inline_codes import remove_inline_codes
from mtcore.data.checks import check_corpus, flagged_rows
from mtcore.data.leakage import find_sources

UNDECLARED_LANGUAGES = {"po/AllCasesTest.po": "fr", "po/Test_DrupalRussianCP1251.po": "ru"}
SOURCES_ONLY = {"mqxliff/MQ-12-Test01.xlf", "xliff20/sourceOnly.xlf", "wmtxml/sample-src.xml"}
# expected.json drops a line-break code. `remove_inline_codes` writes a space, to separate words.
EXPECTED_WITH_SPACES = {
    "tmx/trados7-html_test.tmx": {
        "source": "This is a para graph with line breaks",
        "target": "ThXs Xs X pXrX grXph wXth lXne brXXks",
    }
}


def test_files_saved_by_real_tools_are_imported(import_files, test_data):
    files = json.loads((test_data / "formats/expected.json").read_text())["files"]
    assert len(files) == 20
    for name, expected in files.items():
        target = expected["target_lang"] or UNDECLARED_LANGUAGES.get(name, "de")
        result = import_files(
            [test_data / "formats" / name], f"{expected['source_lang'] or 'en'} {target}"
        )
        assert result.corpus.has_references == (name not in SOURCES_ONLY), name
        assert sum(len(row) > 1 for row in result.rows) == expected["usable_pairs"], name
        tricky = EXPECTED_WITH_SPACES.get(name, expected["tricky"])
        for index, pair in ((0, expected["first"]), (expected["tricky_index"], tricky)):
            if pair:
                texts = tuple(map(remove_inline_codes, result.rows[index]))
                assert texts == (pair["source"], pair["target"]), name


NTREX_FILES = "ntrex/newstest2019-src.eng.txt ntrex/newstest2019-ref.{}.txt"


@pytest.mark.parametrize(
    ("names", "languages", "count"),
    [
        ("bcontrast/train.en-de.tsv", "en de", 13_845),
        ("bcontrast/dev.en-de.tsv", "en de", 1902),
        ("tico19/aligned.en-fr.tsv", "en fr", 2712),
        (NTREX_FILES.format("deu"), "en de", 1997),
        (NTREX_FILES.format("fra"), "en fr", 1997),
        (NTREX_FILES.format("arb"), "en arb", 1997),
        (NTREX_FILES.format("zho-CN"), "eng_Latn zho_Hans", 1997),
    ],
)
def test_aligned_corpora_are_fully_imported_and_few_rows_are_flagged(
    import_files, test_data, names, languages, count
):
    result = import_files([test_data / "parallel" / name for name in names.split()], languages)
    assert (len(result.rows), result.skipped) == (count, [])
    flagged = check_corpus(result.corpus).flagged
    assert flagged["misaligned"] <= count * 0.002
    assert flagged["wrong_language"] <= count * 0.002


def test_the_three_misaligned_documents_of_tico19_are_found(import_files, test_data):
    path = test_data / "parallel/tico19/all.en-fr.tmx"
    documents = np.array(re.findall(r'tuid="([^:]+):', path.read_text()))
    corpus = import_files([path], "en fr").corpus
    assert len(corpus) == len(documents) == 3071
    flagged = documents[flagged_rows(corpus, "misaligned").rows]
    assert set(flagged) == {"PubMed_8", "Wikinews_1", "Wikinews_3"}
    # Not every row is flagged: the end of one document and the start of the next are aligned.
    assert all((flagged == name).sum() > (documents == name).sum() / 2 for name in set(flagged))


@pytest.mark.parametrize(("code", "language"), [("deu", "de"), ("arb", "ar"), ("zho-CN", "zh")])
def test_a_lost_line_is_found_in_any_script(import_files, make_corpus, test_data, code, language):
    paths = [test_data / "parallel" / name for name in NTREX_FILES.format(code).split()]
    sources, targets = zip(*import_files(paths, f"en {language}").rows, strict=True)
    rows = zip(sources, targets[:1500] + targets[1501:], strict=False)
    flagged = flagged_rows(make_corpus(rows, languages=f"en {language}"), "misaligned").rows
    assert (flagged >= 1500).sum() > 450 and (flagged < 1500).sum() < 5


def test_the_leak_in_bcontrast_is_found(import_files, test_data):
    train, dev = (
        import_files([test_data / f"parallel/bcontrast/{part}.en-de.tsv"])
        for part in ("train", "dev")
    )
    sources = {row[0] for row in train.rows}
    exact_matches = {index for index, row in enumerate(dev.rows) if row[0] in sources}
    assert len(exact_matches) == 565
    assert exact_matches < set(find_sources(dev.corpus, sources).tolist())
