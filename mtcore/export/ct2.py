"""Exports a tuned model to CTranslate2, and checks it there."""

import json
from itertools import islice
from pathlib import Path

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.export.verify import check_same_text, expectations, load_tuned_policy
from mtcore.reporting.results import SegmentOutputs
from mtcore.run.context import RunContext
from mtcore.runtime.atomic import atomic_directory


def export_ctranslate2(run: RunContext[RunSpec], out: Path) -> None:
    """In fp32; CTranslate2 can quantise a model as it loads it."""
    import ctranslate2

    from mtcore.export.ct2_converter import Converter

    if out.exists():
        raise InputError(f"{out} exists already")
    policy, folder = load_tuned_policy(run), run.folder.model
    expected = expectations(policy, _test_segments(run))
    tokenizer = policy.family.tokenizer
    names, ends = tokenizer.convert_ids_to_tokens, policy.family.end_ids
    # A Marian model can have a vocabulary for each side, and `names` gives the target's.
    source_names = {index: piece for piece, index in tokenizer.get_vocab().items()}
    target_ids = getattr(tokenizer, "target_encoder", {})
    own = {"config.json", "generation_config.json"}
    copied = [
        file.name
        for file in folder.iterdir()
        if file.name not in own and "safetensors" not in file.name
    ]
    with atomic_directory(out) as building:
        with run.reporter.stage("Convert"):
            try:
                Converter(str(folder), copy_files=copied).convert(str(building), force=True)
            except (ValueError, NotImplementedError, AttributeError, KeyError, TypeError) as error:
                raise InputError(
                    f"CTranslate2 cannot take this model: {str(error).split(' (supported')[0]}"
                ) from error
        with run.reporter.stage("Check against the checkpoint"):
            engine = (
                ctranslate2.Translator if policy.network.has_encoder else ctranslate2.Generator
            )(str(building))
            # For mBART, CTranslate2 may leave the decoder's first token to its caller.
            settings = json.loads((building / "config.json").read_bytes())
            fed = int(settings.get("decoder_start_token") is not None)
            for one in expected:
                prompt = [source_names.get(token) or names(token) for token in one.prompt.ids]
                forced = names(one.prompt.prefix[fed:])
                options = {"beam_size": 1, "end_token": ends}
                if policy.network.has_encoder:
                    limit = one.prompt.limit + len(one.prompt.prefix) - 1
                    [found] = engine.translate_batch(
                        [prompt],
                        [forced],
                        max_decoding_length=limit,
                        min_decoding_length=0,
                        **options,
                    )
                    pieces = found.hypotheses[0][len(one.prompt.prefix) - 1 :]
                    ids = [target_ids.get(p, tokenizer.convert_tokens_to_ids(p)) for p in pieces]
                else:
                    [found] = engine.generate_batch(
                        [prompt],
                        max_length=one.prompt.limit,
                        include_prompt_in_result=False,
                        **options,
                    )
                    ids = found.sequences_ids[0]
                check_same_text("CTranslate2", one, policy.decode_with_offsets(ids).text)


def _test_segments(run: RunContext[RunSpec]) -> list[Segment]:
    if not run.folder.translations(0).exists():  # it had too little data to hold any out
        return [Segment("Hello.", (), run.spec.direction)]
    with run.folder.translations(0).open("rb") as lines:
        return [SegmentOutputs.model_validate_json(line).segment for line in islice(lines, 100)]
