from collections import Counter

import pytest

from mtcore.core.errors import InputError, SpecError
from mtcore.data.leakage import source_hashes
from mtcore.data.source_record import SourceRecord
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


@pytest.mark.parametrize(
    ("dev_size", "held_out", "first_rows"),
    [(0, [56, 46, 1], [20, 10, 37, 59, 66, 47]), (6, [1, 2, 4], [51, 7, 58, 24, 65, 44])],
)
def test_a_seed_gives_the_rows_that_it_gave_in_the_first_release(
    prepare, write, dev_size, held_out, first_rows
):
    dev = write("dev.tsv", tsv(TRAIN[:dev_size])) if dev_size else None
    data = data_of(prepare("sft", seed=5, dev=dev, guard={"size": 3}), [segment(TRAIN[9][0])])
    row_of = {source: row for row, (source, _) in enumerate(TRAIN)}
    assert [row_of[source] for source in sources(data.held_out)] == held_out
    assert [row_of[source] for source in sources(data.next(6))] == first_rows


def test_an_epoch_reads_each_dataset_as_often_as_its_weight_says(prepare, write):
    parts = [TRAIN[:10], TRAIN[10:20], TRAIN[20:30], TRAIN[30:50]]
    train, plain, heavy, light = (write(f"{n}.tsv", tsv(part)) for n, part in enumerate(parts))
    options = {
        "train": train,
        "more_train": [
            plain,
            {"data": {"files": [heavy]}, "weight": 3},
            {"data": light, "weight": 0.5},
        ],
        "dev": write("dev.tsv", tsv([TRAIN[20], TRAIN[60]])),
    }

    def counts_by_part(data):
        counts = Counter(sources(data.next(len(data))))
        return [sorted(counts[source] for source, _ in part) for part in parts]

    data = data_of(prepare("sft", **options))
    assert counts_by_part(data) == [[1] * 10, [1] * 10, [0] + [3] * 9, [0] * 10 + [1] * 10]
    assert len(data.source_record().trained) == 10 + 10 + 9 + 10
    assert len({row.source for row in data.peek(10)} & set(dict(parts[0]))) < 10  # shuffled
    limited = counts_by_part(data_of(prepare("cpo", max_sources=19, **options)))
    assert list(map(sum, limited)) == [4, 3, 9, 3]


def test_data_without_references_is_not_held_out_beside_data_that_has_them(prepare, write):
    monolingual = write("more.txt", "\n".join(f"Only source {n}." for n in range(500)))
    data = data_of(prepare("dpo_mbr", more_train=[monolingual]))
    assert len(data.held_out) == 7
    assert all(row.references for row in data.held_out)
    assert len(data) == len(TRAIN) - 7 + 500
    with pytest.raises(SpecError, match=r"more_train: “more\.txt” has sources only"):
        prepare("sft", more_train=[monolingual])


@pytest.mark.parametrize(
    ("more_train", "field"),
    [
        ([{"data": "a.tsv", "weight": 0}], "more_train.0.weight"),
        (["a.tsv", {"weight": 2}], "more_train.1.data"),
        ([{"data": "a.tsv", "wieght": 2}], "more_train.0.wieght"),
        (["a.tsv", {"data": "a.tsv", "weight": 2}], "more_train"),
        ([1.5], "more_train.0"),
    ],
)
def test_an_invalid_weighted_dataset_is_named(prepare, more_train, field):
    with pytest.raises(SpecError) as error:
        prepare("sft", more_train=more_train)
    assert list(error.value.problems) == [field]


def test_a_tuned_model_holds_out_its_earlier_held_out_data_and_few_new_rows(prepare):
    def hashes(pairs):
        return source_hashes([source for source, _ in pairs])

    record = SourceRecord.from_hashes(trained=hashes(TRAIN[:48]), held_out=hashes(TRAIN[48:51]))
    data = TrainingData(prepare("sft").run, [], record)
    assert set(sources(data.held_out[:3])) == set(dict(TRAIN[48:51]))
    assert len(data.held_out) == 5
    assert set(sources(data.held_out[3:])) < set(dict(TRAIN[51:]))
    assert not set(sources(data.held_out)) & set(sources(data.next(len(data))))


def test_training_sees_sentences_with_stand_ins_but_none_that_is_a_test_source(prepare, write):
    source = "We see <b>{n} tables</b>. I need it. They want one."
    reference = "Wir sehen <b>{n} Tische</b>. Ich brauche es. Sie wollen einen."
    launched = prepare("sft", train=write("one.tsv", tsv([(source, reference)])))
    assert data_of(launched, [segment("They want one!")]).next(1) == [
        segment("We see 27 tables.", "Wir sehen 27 Tische."),
        segment("I need it.", "Ich brauche es."),
    ]


def test_each_sentence_of_a_post_edit_gets_its_part_of_the_draft(prepare, write):
    row = "We see it. I need it.", "Wir sehen es. Ich will es.", "Wir sehen es. Ich brauche es."
    data = data_of(prepare("cpo", train=write("edits.tsv", tsv([row], "source\tmt\tpost-edit"))))
    assert data.post_edit_drafts(data.next_rows(1)) == {
        segment("We see it.", "Wir sehen es."): ["Wir sehen es."],
        segment("I need it.", "Ich brauche es."): ["Ich will es."],
    }
