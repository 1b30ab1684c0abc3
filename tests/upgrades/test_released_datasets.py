"""Datasets of every kind that commit 4a8dd4f stored are read unchanged.

The archive was made by write_datasets.py.
"""

import json
import tarfile
from pathlib import Path

import pytest

from mtcore.data.corpus import Corpus
from mtcore.data.importer import import_corpus
from mtcore.data.merge import merge_corpora
from mtcore.data.skipped import SkippedUnits
from mtcore.data.writers.registry import OUTPUT_FORMATS

KINDS = ["codes", "markup", "sources", "references", "post-edits", "spans"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("version-1-datasets")
    with tarfile.open(Path(__file__).with_name("version-1-datasets.tar.xz")) as archive:
        archive.extractall(root, filter="data")
    return root


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_dataset_has_the_same_rows_ratings_and_skipped_units(root, kind):
    corpus = Corpus(root / f"{kind}.arrow")
    ratings = [rating for _, _, rating in corpus.rows() if rating]
    skipped = SkippedUnits(corpus.path)
    assert json.loads((root / "expected.json").read_text())[kind] == {
        "digest": corpus.digest,
        "rows": [[segment.source, *segment.references] for segment in corpus],
        "ratings": [rating.model_dump(exclude_defaults=True) for rating in ratings],
        "skipped": [list(unit) for unit in skipped],
    }
    assert not any(map(skipped.file_of, range(len(skipped))))


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_dataset_can_be_downloaded_and_merged_with_a_new_one(root, kind, tmp_path):
    old = Corpus(root / f"{kind}.arrow")
    download = tmp_path / "download.jsonl"
    download.write_bytes(b"".join(OUTPUT_FORMATS["jsonl"].write(old)))
    import_corpus([download], tmp_path / "new.arrow", old.direction)
    new = Corpus(tmp_path / "new.arrow")
    assert new.digest == old.digest
    assert list(merge_corpora([old, new], tmp_path / "merged.arrow").rows()) == [*old.rows()] * 2
