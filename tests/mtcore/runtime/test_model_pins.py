"""A local model is identified by the contents of its files."""

import os
import shutil

import pytest

from mtcore.core.errors import InputError
from mtcore.runtime import fingerprints, hub


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny("t5"), tmp_path / "first")


def change_weights(folder):
    """Changes the weights, but not the size or the modification time of their file."""
    file = folder / "model.safetensors"
    stat, content = file.stat(), file.read_bytes()
    file.write_bytes(content[:-64] + bytes(64))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_models_with_the_same_file_names_sizes_and_dates_share_no_results(launch, folder, tmp_path):
    copy, other = (shutil.copytree(folder, tmp_path / name) for name in ("copy", "other"))
    change_weights(other)

    def uses_cache(model):
        done = launch("translate", model=str(model), max_length=4, decode={"beams": 1})
        return any(stage.cached for stage in done.events_of("stage"))

    assert list(map(uses_cache, (folder, other, copy))) == [False, False, True]


def test_a_model_that_changes_after_the_launch_is_refused(prepare, folder, monkeypatch):
    monkeypatch.setattr(fingerprints, "_SETTLED_SECONDS", 0.02)  # so the first hash is remembered
    queued = prepare("translate", model=str(folder))
    change_weights(folder)
    assert queued.run.pins.models[str(folder)].is_missing
    with pytest.raises(InputError, match="first has been changed or deleted since the run"):
        queued.execute()


def test_new_dates_and_a_new_model_card_do_not_change_a_model(folder):
    pin = hub.pin_model("first", folder)
    (folder / "model.safetensors").touch()
    (folder / "README.md").write_text("Notes")
    assert hub.download(pin) == folder
