"""Fixtures that import files and write corpora."""

from types import SimpleNamespace

import pytest

from mtcore.core.languages import Direction
from mtcore.data.corpus import Corpus, CorpusWriter
from mtcore.data.import_options import ImportOptions
from mtcore.data.importer import import_corpus
from mtcore.data.skipped import SkippedUnits


@pytest.fixture(scope="session")
def import_files(tmp_path_factory):
    """Imports `{name: content}`, or a list of paths, into a new folder."""
    root = tmp_path_factory.mktemp("imports")

    def import_files(files, languages="en de", aligned=True, **options):
        folder = root / str(sum(1 for _ in root.iterdir()))
        folder.mkdir()
        if isinstance(files, dict):
            for name, content in files.items():
                (folder / name).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
            files = [folder / name for name in files]
        out = folder / "out" / "corpus.arrow"
        try:
            report = import_corpus(
                files, out, Direction(*languages.split()), ImportOptions(**options), aligned=aligned
            )
        except Exception:
            assert not list(out.parent.glob("*")), "a failed import left files behind"
            raise
        corpus = Corpus(out)
        rows = [(segment.source, *segment.references) for segment in corpus]
        return SimpleNamespace(
            rows=rows, corpus=corpus, report=report, skipped=SkippedUnits(out)[:]
        )

    return import_files


@pytest.fixture
def make_corpus(tmp_path):
    """Writes rows of (source, *references) as a corpus."""

    def make_corpus(rows, name="corpus.arrow", languages="en de"):
        with CorpusWriter(tmp_path / name, Direction(*languages.split())) as writer:
            for source, *references in rows:
                writer.add(source, references)
        return Corpus(tmp_path / name)

    return make_corpus
