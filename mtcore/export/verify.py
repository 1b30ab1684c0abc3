"""Exports, each checked against its checkpoint in the library that will run it."""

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


def check_saved_model(run: RunContext[RunSpec], expected: Sequence[Expected]) -> None:
    """Load the folder as a user would, and let `generate` follow the folder's own settings."""
    policy = load_tuned_policy(run)
    for one in expected:
        ids = torch.tensor([policy.prompt(one.segment).ids])
        output = policy.model.eval().generate(
            ids,
            attention_mask=torch.ones_like(ids),
            num_beams=1,
            max_new_tokens=one.prompt.limit + max(len(one.prompt.prefix) - 1, 0),
        )
        check_same_text(
            "transformers",
            one,
            policy.decode_with_offsets(output[0, len(one.prompt.prefix or ids[0]) :].tolist()).text,
        )


def load_tuned_policy(run: RunContext[RunSpec]) -> Policy:
    """On the CPU, since an fp32 copy may not fit the GPU that trained it."""
    spec = run.spec.model_copy(
        update={"precision": "fp32", "tuning": "full", "gradient_checkpointing": False}
    )
    return load_policy(ModelFiles(run.folder.model), spec, CPU)


def check_same_text(library: str, expected: Expected, text: str) -> None:
    if text != expected.text:
        raise InputError(
            f"the export differs from its checkpoint: for “{expected.segment.source}”, "
            f"{library} gives “{text}” and the checkpoint “{expected.text}”"
        )
