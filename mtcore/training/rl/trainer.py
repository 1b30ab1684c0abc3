"""The steps that every RL method takes around its own advantages and update."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtcore.config.rl import RlSpec
from mtcore.training.reference_model import ReferenceModel
from mtcore.training.rl.events import show_rollouts
from mtcore.training.rl.kl_penalty import KlController
from mtcore.training.rl.rewards import RewardFunction, Rewards
from mtcore.training.rl.rollouts import Rollouts
from mtcore.training.trainer import Trainer


@dataclass(frozen=True)
class RolloutScores:
    """Each list has one item per rollout."""

    old_log_probs: list[Tensor]  # (tokens,) under the policy that sampled the rollout
    reference_log_probs: list[Tensor]  # (tokens,) under the reference model
    hidden_states: list[Tensor]  # (tokens, hidden size) the policy's state before each token
    kl: list[np.ndarray]  # (tokens,) old minus reference log-probability
    mean_kl: float  # per rollout
    mean_entropy: float  # per token


class RlTrainer:
    """Adds a reference model, a reward function and a KL controller to a trainer."""

    def __init__(self, trainer: Trainer, spec: RlSpec) -> None:
        self._trainer, self._spec = trainer, spec
        self._reference = ReferenceModel(trainer.run)
        self.reward_function = RewardFunction(
            trainer.run, spec.reward, self._reference.translate_greedily
        )
        self.kl_controller = KlController(spec.kl_weight, spec.kl_target)
        trainer.loop.register_for_checkpointing("kl_controller", self.kl_controller)

    def sample_rollouts(self) -> Rollouts:
        trainer, spec = self._trainer, self._spec
        segments = trainer.data.next(spec.batch_size)
        seed = int(trainer.loop.rng.integers(2**63))
        groups = trainer.policy.sample(segments, spec.group_size, spec.temperature, seed=seed)
        return Rollouts(segments, groups)

    def score_rollouts(self, rollouts: Rollouts) -> RolloutScores:
        """Both models' log-probabilities, at the temperature with which the rollouts were drawn."""
        inputs = rollouts.segments, rollouts.targets, self._spec.temperature
        with self._reference.as_policy() as reference_policy:
            by_reference = reference_policy.score_no_grad(*inputs)
        reference = [scores.log_probs for group in by_reference for scores in group]
        by_policy = self._trainer.accumulator.score_and_keep_graph(*inputs)
        old = [scores for group in by_policy for scores in group]
        old_log_probs = [scores.log_probs for scores in old]
        kl = (torch.cat(old_log_probs) - torch.cat(reference)).cpu()
        entropies = [scores.entropy for scores in old if scores.entropy is not None]
        return RolloutScores(
            old_log_probs,
            reference,
            hidden_states=[
                scores.hidden_states for scores in old if scores.hidden_states is not None
            ],
            kl=[row.numpy() for row in kl.split(list(map(len, reference)))],
            mean_kl=kl.sum().item() / len(old),
            mean_entropy=torch.cat(entropies).mean().item(),
        )

    def end_step(
        self, rollouts: Rollouts, rewards: Rewards, scores: RolloutScores, stats: dict[str, float]
    ) -> None:
        """Report the step with the method's own `stats`, and adapt the KL weight."""
        trainer = self._trainer
        if trainer.should_show_samples:
            show_rollouts(trainer.run, trainer.step, rollouts, rewards, self._spec.reward)
        kl_stats = {"kl": scores.mean_kl, "kl_weight": self.kl_controller.weight}
        entropy = {"entropy": scores.mean_entropy}
        trainer.report(rewards.stats | kl_stats | rollouts.stats | entropy | stats)
        self.kl_controller.update(scores.mean_kl)
