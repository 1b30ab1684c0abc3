"""Storing, reading and searching a corpus."""

import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from mtcore.core.errors import InputError
from mtcore.data import corpus as corpus_module
from mtcore.data.corpus import Corpus, Selection, copy_rows

ROWS = [(f"source {n}", f"Ziel {n}", *(["noch eins"] if n % 2 else [])) for n in range(20_000)]


def test_rows_come_back_in_the_order_asked_for(make_corpus):
    corpus = make_corpus(ROWS)
    indices = [19_999, 0, 8192, 8191, 0]
    assert [(segment.source, *segment.references) for segment in corpus.take(indices)] == [
        ROWS[n] for n in indices
    ]
    assert [segment.source for segment in corpus[8190:8194]] == [row[0] for row in ROWS[8190:8194]]
    assert corpus[-1].source == "source 19999"
    assert corpus[20_000:20_010] == corpus.take([]) == []
    assert len(corpus) == corpus.count() == 20_000
    assert [len(batch) for batch in corpus.batches(9000)] == [9000, 9000, 2000]
    assert pickle.loads(pickle.dumps(corpus))[5] == corpus[5]
    for out_of_range in (20_000, -1):
        with pytest.raises(IndexError):
            corpus.take([out_of_range])


def test_the_digest_depends_only_on_the_content(make_corpus, monkeypatch, tmp_path):
    one_batch = make_corpus(ROWS[:100])
    monkeypatch.setattr(corpus_module, "BATCH_ROWS", 7)
    assert make_corpus(ROWS[:100], "small batches").digest == one_batch.digest
    copy = copy_rows(make_corpus(ROWS[:200], "longer"), np.arange(200) < 100, tmp_path / "copy")
    assert copy.digest == one_batch.digest
    similar_corpora = [("ab", "c")], [("a", "bc")], [("a", "b", "c")], [("abc",)], [("a",), ("bc",)]
    assert len({make_corpus(rows, "other").digest for rows in similar_corpora}) == len(
        similar_corpora
    )


def test_the_stored_format_stays_as_documented(make_corpus):
    corpus = make_corpus([("Hi", "Hallo", "Tag")])
    assert corpus.digest == "95b6bddfa184ad64f78c56e34fe32cd88c2fe19d6d0c7af25c97ca8cd6e4c2ea"
    table = pa.ipc.open_file(corpus.path).read_all()
    assert table.to_pylist() == [{"source": "Hi", "references": ["Hallo", "Tag"]}]


def test_search_is_literal_and_ignores_case(make_corpus):
    corpus = make_corpus([*ROWS[:9000], ("a.c (x)", "ÄRGER"), ("abc", "nichts", "viel Ärger")])
    assert corpus.search("ärger").tolist() == [9000, 9001]
    assert corpus.search("A.C (").tolist() == [9000]
    assert corpus.search("absent").tolist() == []
    assert Selection(corpus, corpus.search("ärger"))[1:] == [(9001, corpus[9001])]
    assert make_corpus([("Alone",)], "sources").search("alone").tolist() == [0]


def test_a_corpus_is_all_parallel_or_all_monolingual(make_corpus, tmp_path):
    with pytest.raises(ValueError, match="every row"):
        make_corpus([("a", "b"), ("c",)])
    assert not list(tmp_path.iterdir())
    assert not make_corpus([("a",)]).has_references


def test_other_files_and_newer_versions_are_refused(make_corpus, tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("not a corpus")
    with pytest.raises(InputError, match="not an imported dataset"):
        Corpus(tmp_path / "notes")
    with monkeypatch.context() as patch:
        patch.setattr(corpus_module, "FORMAT_VERSION", 2)
        path = make_corpus(ROWS[:1]).path
    with pytest.raises(InputError, match="newer version"):
        Corpus(path)


def test_the_data_package_never_imports_torch():
    code = (
        "import sys; from mtcore.data import checks, importer, sacrebleu_sets, split;"
        "sys.exit(bool({'torch', 'transformers', 'django'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
