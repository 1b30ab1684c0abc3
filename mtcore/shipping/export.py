"""Exports, each checked against its checkpoint in the library that will run it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from mtcore.errors import InputError
from mtcore.hardware import CPU
from mtcore.hub import ModelFiles
from mtcore.policy.loading import load_policy
from mtcore.policy.network import Prompt
from mtcore.policy.policy import Policy
from mtcore.results import Comparison
from mtcore.run import Run
from mtcore.segments import Segment

_CHECKED = 3
_TOKENS = 24


@dataclass(frozen=True)
class Expected:
    """The start of the checkpoint's greedy translation."""

    segment: Segment
    prompt: Prompt
    text: str


def expectations(policy: Policy, segments: Sequence[Segment]) -> list[Expected]:
    """In fp32, since in bf16 two libraries may fairly break a near tie differently."""
    policy.network.bf16, policy.max_length = False, _TOKENS
    chosen = sorted(segments[:100], key=lambda segment: abs(len(segment.source) - 50))[:_CHECKED]
    found = zip(chosen, policy.search(chosen, 1), strict=True)
    return [
        Expected(segment, policy.prompt(segment), hypothesis.text) for segment, hypothesis in found
    ]


def check_saved_model(run: Run, expected: Sequence[Expected]) -> None:
    """Load the folder as a user would, and let `generate` follow the folder's own settings."""
    policy = _tuned(run)
    for one in expected:
        ids = torch.tensor([policy.prompt(one.segment).ids])
        output = policy.model.eval().generate(
            ids,
            attention_mask=torch.ones_like(ids),
            num_beams=1,
            max_new_tokens=one.prompt.limit + max(len(one.prompt.prefix) - 1, 0),
        )
        _compare(
            "transformers",
            one,
            policy.spell(output[0, len(one.prompt.prefix or ids[0]) :].tolist()).text,
        )


def export_ctranslate2(run: Run, out: Path) -> None:
    """In fp32; CTranslate2 can quantise a model as it loads it."""
    import ctranslate2

    from mtcore.shipping.converter import Converter

    if out.exists():
        raise InputError(f"{out} exists already")
    policy, folder = _tuned(run), run.folder.model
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
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent) as aside:
        with run.reporter.stage("Convert"):
            try:
                Converter(str(folder), copy_files=copied).convert(aside, force=True)
            except (ValueError, NotImplementedError, AttributeError, KeyError, TypeError) as error:
                raise InputError(
                    f"CTranslate2 cannot take this model: {str(error).split(' (supported')[0]}"
                ) from error
        with run.reporter.stage("Check against the checkpoint"):
            engine = (
                ctranslate2.Translator if policy.network.has_encoder else ctranslate2.Generator
            )(aside)
            # For mBART, CTranslate2 may leave the decoder's first token to its caller.
            settings = json.loads(Path(aside, "config.json").read_bytes())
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
                _compare("CTranslate2", one, policy.spell(ids).text)
        Path(aside).rename(out)


def _test_segments(run: Run) -> list[Segment]:
    if not run.folder.comparisons(0).exists():  # it had too little data to hold any out
        return [Segment("Hello.", (), run.spec.direction)]
    with run.folder.comparisons(0).open("rb") as lines:
        return [Comparison.model_validate_json(line).segment for line in islice(lines, 100)]


def _tuned(run: Run) -> Policy:
    """On the CPU, since an fp32 copy may not fit the GPU that trained it."""
    spec = run.spec.model_copy(
        update={"precision": "fp32", "tuning": "full", "gradient_checkpointing": False}
    )
    return load_policy(ModelFiles(run.folder.model), spec, CPU)


def _compare(library: str, expected: Expected, text: str) -> None:
    if text != expected.text:
        raise InputError(
            f"the export differs from its checkpoint: for “{expected.segment.source}”, "
            f"{library} gives “{text}” and the checkpoint “{expected.text}”"
        )
