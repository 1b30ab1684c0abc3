"""Training adds the characters that its data needs to the vocabulary."""

import ctranslate2
import pytest
import transformers

from mtcore.export.ct2 import export_ctranslate2
from mtcore.export.finished_run import open_run
from mtcore.export.verify import load_tuned_policy
from tests.support.texts import TEST, TRAIN, tsv

QUICK = {"guard": {"enabled": False}, "decode": "greedy"}


def with_new_letters(pairs):
    return [
        (source, target.replace(".", " Ämsel.").replace("Tür", "Tčř")) for source, target in pairs
    ]


@pytest.fixture
def train(launch, write):
    def train(method="sft", family="t5", extra_pairs=(), **options):
        data = {
            "train": write("new.tsv", tsv([*with_new_letters(TRAIN), *extra_pairs])),
            "test": [write("new-test.tsv", tsv(with_new_letters(TEST)))],
        }
        return launch(method, family, **QUICK | data | options)

    return train


def reopen(done):
    return open_run(done.run.folder.root, done.run.reporter)


@pytest.mark.parametrize(
    "family", ["flan", "marian", "marian_separate", "nllb", "m2m100", "mbart50"]
)
def test_new_letters_are_encoded_inside_their_words_and_survive_both_exports(
    train, tmp_path, family
):
    done = train(family=family)
    assert done.finished.summary.export_error is None
    policy = load_tuned_policy(reopen(done))
    text = "Ämsel und Tčř, Äč"
    ids = policy.family.target_ids(text)
    assert policy.decode_with_offsets(ids).text == text
    assert policy.family.tokenizer.decode(ids, skip_special_tokens=True) == text
    assert not set(ids) & set(policy.suppressed_ids)
    export_ctranslate2(reopen(done), tmp_path / "converted")


@pytest.mark.parametrize("tuning", ["full", "lora"])
def test_a_tuned_model_writes_a_new_letter_in_both_exports(train, write, tmp_path, tuning):
    data = write("same.tsv", tsv([(source, "Wir sehen Äs.") for source, _ in TRAIN]))
    done = train(train=data, tuning=tuning, learning_rate=0.01, max_steps=40)
    export_ctranslate2(reopen(done), tmp_path / "converted")
    tokenizer = transformers.AutoTokenizer.from_pretrained(done.run.folder.model)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(done.run.folder.model)
    inputs = tokenizer("translate English to German: We see a bird.", return_tensors="pt")
    text = tokenizer.decode(model.generate(**inputs)[0], skip_special_tokens=True)
    assert " Äs" in text
    converted = ctranslate2.Translator(str(tmp_path / "converted"))
    [result] = converted.translate_batch([inputs.tokens()], beam_size=1)
    assert tokenizer.convert_tokens_to_string(result.hypotheses[0]) == text
    assert text in done.run.folder.translations(0).read_text()


def test_a_name_that_is_only_copied_adds_nothing_and_a_later_run_adds_only_what_is_new(
    train, launch, write
):
    first = train(extra_pairs=[("We see Łukasz.", "Wir sehen Łukasz.")])
    assert first.run.spec.extend_vocabulary
    assert "Ä č ř" in first.notes
    assert "Ł" not in first.notes
    data = write("more.tsv", tsv([(f"I need {n} years.", f"{n} años Ä") for n in range(30)]))
    reward = {"metric": "reference_spans"}
    second = launch("ppo", model=str(first.run.folder.model), train=data, reward=reward, **QUICK)
    assert second.curve("kl")[0] == pytest.approx(0, abs=1e-4)
    policy = load_tuned_policy(reopen(second))
    assert policy.family.settings.added_characters.written == "Äčřñ"
    assert not policy.family.can_read("ñ")


def test_without_the_option_the_vocabulary_stays_and_the_run_warns(train):
    done = train(extend_vocabulary=False)
    assert "The model cannot write" in done.notes
    assert not load_tuned_policy(reopen(done)).family.can_write("Ä")
