"""sacreBLEU's test sets. Its cache folder is mocked, so no test downloads anything."""

import urllib.error
import urllib.request

import pytest
from sacrebleu.dataset import DATASETS

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.sacrebleu_sets import sacrebleu_files, sacrebleu_names


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    def offline(url):
        raise urllib.error.URLError("no network")

    monkeypatch.setattr(urllib.request, "urlopen", offline)
    for name in ("wmt14", "wmt22"):
        (tmp_path / name / "raw").mkdir(parents=True)
        monkeypatch.setattr(DATASETS[name], "_outdir", str(tmp_path / name))
        monkeypatch.setattr(DATASETS[name], "_rawdir", str(tmp_path / name / "raw"))
    return tmp_path


def test_a_cached_test_set_is_imported(cache, import_files):
    for field in DATASETS["wmt14"].fieldnames("en-de"):
        (cache / "wmt14" / f"wmt14.en-de.{field}").write_text(f"{field} one\n{field} two\n")
    files = sacrebleu_files("wmt14", Direction("eng_Latn", "de-DE"))
    assert import_files(files).rows == [("src one", "ref one"), ("src two", "ref two")]


def test_names_are_listed_by_direction():
    assert (
        {"wmt14", "wmt22"} <= set(sacrebleu_names(Direction("en", "de"))) < set(sacrebleu_names())
    )


@pytest.mark.parametrize(
    ("name", "target", "cause"),
    [
        ("wmt99", "de", "no test set 'wmt99'.*wmt14"),
        ("wmt14", "sw", "wmt14 has no en-sw"),
        ("wmt22", "de", "could not download wmt22.*no network"),
    ],
)
def test_failures_name_their_cause(name, target, cause):
    with pytest.raises(InputError, match=cause):
        sacrebleu_files(name, Direction("en", target))
