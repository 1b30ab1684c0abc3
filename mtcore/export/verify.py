"""Checks that an exported model gives the same translations as its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from mtcore.config.base import RunSpec
from mtcore.core.errors import InputError
from mtcore.core.segments import Segment
from mtcore.policy.backends.base import Prompt
from mtcore.policy.loading import load_policy
from mtcore.policy.policy import Policy
from mtcore.run.context import RunContext
from mtcore.runtime.hardware import CPU
from mtcore.runtime.hub import ModelFiles

CANDIDATE_SEGMENTS = 100  # the checked segments are chosen from this many
_CHECKED_SEGMENTS = 3
_PREFERRED_SOURCE_LENGTH = 50  # in characters
_CHECKED_TOKENS = 24


@dataclass(frozen=True)
class ExpectedTranslation:
    """The start of the checkpoint's greedy translation of a segment."""

    segment: Segment
    prompt: Prompt
    text: str


def decode_expected_translations(
    policy: Policy, segments: Sequence[Segment]
) -> list[ExpectedTranslation]:
    """Translates a few of the segments. This changes the policy's precision and length limit."""
    # In bf16, two correct libraries can choose differently between tokens that are almost tied.
    policy.network.bf16 = False
    policy.max_length = _CHECKED_TOKENS
    checked_segments = sorted(
        segments[:CANDIDATE_SEGMENTS],
        key=lambda segment: abs(len(segment.source) - _PREFERRED_SOURCE_LENGTH),
    )[:_CHECKED_SEGMENTS]
    hypotheses = policy.search(checked_segments, 1)
    return [
        ExpectedTranslation(segment, policy.prompt(segment), hypothesis.text)
        for segment, hypothesis in zip(checked_segments, hypotheses, strict=True)
    ]


def check_saved_model(
    run: RunContext[RunSpec], expected_translations: Sequence[ExpectedTranslation]
) -> None:
    """Loads the saved folder as a user would, and runs `generate` with the folder's settings."""
    policy = load_tuned_policy(run)
    for expected in expected_translations:
        prompt_ids = policy.prompt(expected.segment).ids
        input_ids = torch.tensor([prompt_ids])
        prefix = expected.prompt.decoder_prefix
        num_forced_tokens = len(prefix[1:])  # `generate` counts these as new tokens
        [output_ids] = policy.model.eval().generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            num_beams=1,
            max_new_tokens=expected.prompt.max_new_tokens + num_forced_tokens,
        )
        new_ids = output_ids[len(prefix or prompt_ids) :].tolist()
        check_same_text("transformers", expected, policy.decode_with_offsets(new_ids).text)


def load_tuned_policy(run: RunContext[RunSpec]) -> Policy:
    """Loads it in fp32 on the CPU, because that copy may not fit on the GPU that trained it."""
    spec = run.spec.model_copy(
        update={"precision": "fp32", "tuning": "full", "gradient_checkpointing": False}
    )
    return load_policy(ModelFiles(run.folder.model), spec, CPU)


def check_same_text(library: str, expected: ExpectedTranslation, text: str) -> None:
    if text != expected.text:
        raise InputError(
            f"the export differs from its checkpoint: for “{expected.segment.source}”, "
            f"{library} gives “{text}” but the checkpoint gives “{expected.text}”"
        )
