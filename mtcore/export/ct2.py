"""Exports a tuned model to CTranslate2, and checks that it gives the same translations there.

ctranslate2 is imported inside the functions, because only an export needs it.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.data.source_record import SOURCE_RECORD_FILE
from mtcore.export.verify import (
    CANDIDATE_SEGMENTS,
    check_same_text,
    decode_expected_translations,
    load_tuned_policy,
)
from mtcore.policy.backends.base import Prompt
from mtcore.policy.families import Family
from mtcore.reporting.results import SegmentOutputs
from mtcore.run.context import RunContext
from mtcore.runtime.atomic import atomic_directory

# CTranslate2 writes its own configuration, and its models are never trained further.
_FILES_NOT_COPIED = {"config.json", "generation_config.json", SOURCE_RECORD_FILE}


def export_ctranslate2(run: RunContext[RunSpec], out: Path) -> None:
    """Exports the weights in fp32. CTranslate2 can quantise them when it loads the model."""
    if out.exists():
        raise InputError(f"{out} already exists")
    policy = load_tuned_policy(run)
    expected_translations = decode_expected_translations(policy, _test_segments(run))
    prompts = [expected.prompt for expected in expected_translations]
    decode = _decode_encoder_decoder if policy.network.has_encoder else _decode_decoder_only
    with atomic_directory(out) as temporary_folder:
        with run.reporter.stage("Convert"):
            _convert(run.folder.model, temporary_folder)
        with run.reporter.stage("Check against the checkpoint"):
            output_ids = decode(temporary_folder, policy.family, prompts)
            for expected, ids in zip(expected_translations, output_ids, strict=True):
                check_same_text("CTranslate2", expected, policy.decode_with_offsets(ids).text)


def _convert(model_folder: Path, out: Path) -> None:
    from mtcore.export.ct2_converter import Converter

    copied_files = [
        file.name
        for file in model_folder.iterdir()
        if file.name not in _FILES_NOT_COPIED and "safetensors" not in file.name
    ]
    try:
        Converter(str(model_folder), copy_files=copied_files).convert(str(out), force=True)
    except (ValueError, NotImplementedError, AttributeError, KeyError, TypeError) as error:
        reason, _, _ = str(error).partition(" (supported")  # a long list of models follows
        raise InputError(f"CTranslate2 cannot convert this model: {reason}") from error


def _decode_encoder_decoder(
    folder: Path, family: Family, prompts: Sequence[Prompt]
) -> Iterator[list[int]]:
    """Yields the token ids of each prompt's greedy translation by the converted model."""
    import ctranslate2

    translator = ctranslate2.Translator(str(folder))
    tokenizer = family.tokenizer
    target_vocabulary = getattr(tokenizer, "target_encoder", {})  # only Marian can have its own
    # CTranslate2 usually adds the decoder's first token itself. For mBART, the caller may have to.
    config = json.loads((folder / "config.json").read_bytes())
    adds_start_token = config.get("decoder_start_token") is not None
    for prompt, pieces in zip(prompts, _prompt_pieces(family, prompts), strict=True):
        prefix = prompt.decoder_prefix
        target_prefix = tokenizer.convert_ids_to_tokens(prefix[1:] if adds_start_token else prefix)
        num_forced_tokens = len(prefix) - 1  # the output starts with these
        [result] = translator.translate_batch(
            [pieces],
            [target_prefix],
            beam_size=1,
            end_token=family.end_ids,
            max_decoding_length=prompt.max_new_tokens + num_forced_tokens,
            min_decoding_length=0,
        )
        yield [
            target_vocabulary.get(piece, tokenizer.convert_tokens_to_ids(piece))
            for piece in result.hypotheses[0][num_forced_tokens:]
        ]


def _decode_decoder_only(
    folder: Path, family: Family, prompts: Sequence[Prompt]
) -> Iterator[list[int]]:
    """Yields the token ids of each prompt's greedy translation by the converted model."""
    import ctranslate2

    generator = ctranslate2.Generator(str(folder))
    for prompt, pieces in zip(prompts, _prompt_pieces(family, prompts), strict=True):
        [result] = generator.generate_batch(
            [pieces],
            beam_size=1,
            end_token=family.end_ids,
            max_length=prompt.max_new_tokens,
            include_prompt_in_result=False,
        )
        yield result.sequences_ids[0]


def _prompt_pieces(family: Family, prompts: Sequence[Prompt]) -> list[list[str]]:
    """Each prompt's tokens as strings, which is the input that CTranslate2 takes."""
    tokenizer = family.tokenizer
    # If a Marian model has two vocabularies, `convert_ids_to_tokens` uses the target's.
    source_pieces = {token_id: piece for piece, token_id in tokenizer.get_vocab().items()}
    return [
        [source_pieces.get(token) or tokenizer.convert_ids_to_tokens(token) for token in prompt.ids]
        for prompt in prompts
    ]


def _test_segments(run: RunContext[RunSpec]) -> list[Segment]:
    translations_file = run.folder.translations(0)
    if not translations_file.exists():  # the run had too little data to hold out a test set
        return [Segment("Hello.", (), run.spec.direction)]
    with translations_file.open("rb") as lines:
        first_lines = islice(lines, CANDIDATE_SEGMENTS)
        return [SegmentOutputs.model_validate_json(line).segment for line in first_lines]
