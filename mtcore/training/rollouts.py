"""Sampling from the policy, and scoring the samples, for every RL method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mtcore.events import Sample, Samples, TokenReward
from mtcore.hardware import place, to_device
from mtcore.methods.rl import RlSpec
from mtcore.metrics import METRICS, SPAN_METRICS
from mtcore.policy.loading import load_model, network_for
from mtcore.policy.network import Targets
from mtcore.policy.policy import Policy, TokenScores
from mtcore.segments import Hypothesis, Segment
from mtcore.training.rewards import Rewards, reward
from mtcore.training.trainer import Trainer

_SHOWN = 3
_KL_GAIN = 0.1  # an adaptive KL weight moves by at most 2% a step


@dataclass(frozen=True)
class Rollouts:
    """A batch. Flat lists have one entry a rollout, `group_size` to a segment."""

    segments: list[Segment]
    targets: Targets
    group_size: int
    old: list[TokenScores]  # under the policy that drew them
    reference: list[Tensor]  # log-probabilities under the model that training started from
    rewards: list[np.ndarray]
    bonus: np.ndarray  # see Rewards
    kl_weight: float
    values: dict[str, float]

    @property
    def tokens(self) -> int:
        return sum(map(len, self.rewards))

    def rows(self, part: Sequence[int]) -> list[int]:
        """The rollouts of some of the segments."""
        return [index * self.group_size + i for index in part for i in range(self.group_size)]

    def penalized(self) -> list[np.ndarray]:
        """The rewards, less each token's KL penalty."""
        kl = torch.cat([old.log_probs for old in self.old]) - torch.cat(self.reference)
        rows = zip(self.rewards, kl.cpu().split(list(map(len, self.reference))), strict=True)
        return [rewards - self.kl_weight * own.numpy() for rewards, own in rows]

    def gains(self, advantages: Sequence[np.ndarray]) -> list[Tensor]:
        """A method's advantages with the bonus added, on the device."""
        rows = [row + bonus for row, bonus in zip(advantages, self.bonus, strict=True)]
        flat = to_device(np.concatenate(rows), self.reference[0].device, torch.float32)
        return list(flat.split(list(map(len, rows))))


class Collector:
    def __init__(self, trainer: Trainer, spec: RlSpec) -> None:
        self._trainer, self._spec = trainer, spec
        self._kl_weight = spec.kl_weight
        trainer.stateful["collector"] = self
        self._frozen: Policy | None = None
        if spec.tuning == "full":
            policy = trainer.policy
            dtype = torch.bfloat16 if spec.half_reference else torch.float32
            tokens = len(policy.family.tokenizer)
            model = load_model(trainer.run.model_files, spec.model, dtype, False, tokens)
            model.requires_grad_(False)
            for layer in model.modules() if policy.network.bf16 else ():
                if isinstance(layer, nn.Linear):  # once, where autocast would on every step
                    layer.weight = nn.Parameter(layer.weight.bfloat16(), requires_grad=False)
            place(model)  # last, so that the GPU never holds it in fp32
            self._frozen = Policy(
                network_for(model, policy.network.bf16), policy.family, policy.max_length
            )

    def state_dict(self) -> dict[str, Any]:
        return {"kl_weight": self._kl_weight}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._kl_weight = state["kl_weight"]

    def collect(self) -> Rollouts:
        trainer, spec = self._trainer, self._spec
        segments = trainer.data.next(spec.batch_size)
        seed = int(trainer.random.integers(2**63))
        groups = trainer.policy.sample(segments, spec.group_size, spec.temperature, seed=seed)
        targets = [[rollout.ids for rollout in group] for group in groups]
        rollouts = [rollout for group in groups for rollout in group]
        owners = [segment for segment in segments for _ in range(spec.group_size)]
        yardsticks = [text for text in self._yardsticks(segments) for _ in range(spec.group_size)]
        rewards = reward(trainer.run, spec.reward, owners, rollouts, yardsticks)
        if trainer.shows_samples:
            self._show(owners, rollouts, rewards)

        with self._reference() as frozen:
            scored = frozen.score_frozen(segments, targets, spec.temperature)
        reference = [scores.log_probs for group in scored for scores in group]
        scored = trainer.rehearse(segments, targets, spec.temperature)
        old = [scores for group in scored for scores in group]

        kl = (
            torch.cat([scores.log_probs for scores in old]) - torch.cat(reference)
        ).sum().item() / len(old)
        values = rewards.values | {
            "kl": kl,
            "kl_weight": self._kl_weight,
            "length": float(np.mean([len(rollout.ids) for rollout in rollouts])),
            "unfinished": float(np.mean([not rollout.finished for rollout in rollouts])),
            "entropy": torch.cat([s.entropy for s in old if s.entropy is not None]).mean().item(),
        }
        batch = Rollouts(
            segments,
            targets,
            spec.group_size,
            old,
            reference,
            rewards.shaped,
            rewards.bonus,
            self._kl_weight,
            values,
        )
        if spec.kl_target:  # the proportional controller of Ziegler et al. (2019)
            self._kl_weight *= 1 + float(np.clip(kl / spec.kl_target - 1, -0.2, 0.2)) * _KL_GAIN
        return batch

    def _yardsticks(self, segments: list[Segment]) -> list[str]:
        """For a span model: each reference, or else what the model wrote before it was trained."""
        options = self._spec.reward
        by_spans = options.level == "token" and options.metric in SPAN_METRICS
        if not (by_spans and options.infer_omissions) or METRICS[options.metric].marks_omissions:
            return []
        bare = [segment for segment in segments if not segment.references]
        with self._reference() as frozen:
            found = iter(frozen.search(bare, beams=1) if bare else ())
        # One that was cut off has looped, and its length says nothing.
        texts = (one.text * one.finished for one in found)
        return [min(segment.references, key=len, default="") or next(texts) for segment in segments]

    @contextmanager
    def _reference(self) -> Iterator[Policy]:
        if self._frozen:
            yield self._frozen
        else:
            with self._trainer.policy.model.disable_adapter():
                yield self._trainer.policy

    def _show(self, segments: list[Segment], rollouts: list[Hypothesis], rewards: Rewards) -> None:
        run, shown = self._trainer.run, range(min(_SHOWN, len(rollouts)))
        texts = [rollouts[i].text for i in shown]
        annotations = rewards.annotations or run.annotate(segments[:_SHOWN], texts)
        samples = [
            Sample.of(
                segments[i],
                label="rollout",
                text=texts[i],
                annotation=annotations[i],
                score=rewards.sentences[i] if rewards.sentences else None,
                tokens=[
                    TokenReward(start=start, end=end, reward=value)
                    for (start, end), value in zip(
                        run.policy.spell(rollouts[i].ids).ranges,
                        rewards.tokens[i] if rewards.tokens else (),
                        strict=False,
                    )
                ],
            )
            for i in shown
        ]
        by = self._spec.reward.metric if rewards.annotations else run.span_metric(segments)
        run.reporter.emit(Samples(step=self._trainer.step, samples=samples, **run.marked_by(by)))
