import pytest

from mtcore.core.errors import InputError
from mtcore.training.data import TrainingData
from tests.support.shorthand import segment
from tests.support.texts import TEST, TRAIN, tsv


def data_of(launched, test=()):
    return TrainingData(launched.run, test)


def sources(segments):
    return [row.source for row in segments]


def test_test_dev_and_held_out_sources_stay_out_of_training(prepare, write):
    leaked = [source.upper() for source, _ in TRAIN[:3]]
    launched = prepare(
        "sft", train=write("twice.tsv", tsv(TRAIN * 2)), dev=write("dev.tsv", tsv(TRAIN[3:5]))
    )
    data = data_of(launched, [segment(source) for source in [*leaked, *(s for s, _ in TEST[:7])]])
    assert sorted(sources(data.next(len(data)))) == sorted(source for source, _ in TRAIN[5:] * 2)
    assert f"10 of {2 * len(TRAIN)} training segments are left out" in launched.notes

    data = data_of(prepare("sft", train=write("twice.tsv", tsv(TRAIN * 2))))
    assert data.held_out
    assert not set(sources(data.held_out)) & set(sources(data.next(500)))


def test_each_epoch_has_every_segment_once_in_a_new_order(prepare):
    data = data_of(prepare("sft", max_sources=20))
    first, second = sources(data.next(20)), sources(data.next(20))
    assert first != second
    assert sorted(first) == sorted(set(second))


def test_overlong_segments_are_skipped_and_counted(prepare, write):
    train = write("long.tsv", tsv([("We see " * 80, "Ja"), ("Yes", "Wir sehen " * 80), *TRAIN[:3]]))
    data = data_of(prepare("sft", train=train, max_source_length=60))
    assert set(sources(data.next(9))) == {source for source, _ in TRAIN[:3]}
    assert data.too_long == 2
    with pytest.raises(InputError, match="every training segment is longer"):
        data_of(prepare("sft", max_source_length=2)).next(1)
