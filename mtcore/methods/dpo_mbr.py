"""DPO-MBR: direct preference optimisation on pairs ranked by minimum Bayes risk.

Guangyu Yang, Jinghong Chen, Weizhe Lin and Bill Byrne (2024), "Direct Preference Optimization for
Neural Machine Translation with Minimum Bayes Risk Decoding". Equation numbers refer to that paper.
`fit` is the whole algorithm, in order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from mtcore.config.decoding import MbrOptions
from mtcore.core.errors import SpecError
from mtcore.core.options import essential
from mtcore.methods.base import TrainingMethod
from mtcore.run.mbr import rank_by_mbr, sample_translations
from mtcore.training.preference.events import show_pair, show_rankings
from mtcore.training.preference.pairs import (
    Pair,
    PreferenceExample,
    build_pairs,
    drop_sources_without_pairs,
    one_example_per_pair,
    pair_ranks,
)
from mtcore.training.rounds import training_rounds

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mtcore.core.segments import Segment
    from mtcore.training.trainer import Trainer

_HELD_OUT_SOURCES = 48


class DpoMbrSpec(MbrOptions, TrainingMethod):
    """Train the model to prefer the samples that MBR ranks highest. It needs no references."""

    title = "DPO-MBR"

    method: Literal["dpo_mbr"] = "dpo_mbr"
    pairs: Literal["bw", "bmw", "cp", "cps"] = essential("bmw")
    """Which ranked samples become pairs. `bw`: best and worst. `bmw`: best, middle and worst. `cp`:
    all consecutive samples. `cps`: consecutive samples with a stride."""
    stride: int | None = Field(None, ge=1)
    """The stride for `cps`. Default: a quarter of the number of samples."""
    beta: float = essential(0.7, gt=0, le=100)
    """A higher value keeps the model closer to the reference model."""
    batch_unit: Literal["sources", "pairs"] = "sources"
    """What `batch_size` counts. The paper counts pairs. Sources are faster, because the pairs of
    one source share their computation."""
    rounds: int = Field(1, ge=1, le=100)
    """Divide the steps between this many rounds. Each round samples from the latest model."""
    reference_model: Literal["round", "start"] = "round"
    """With several rounds, `round` takes the model at the start of each round as the reference.
    `start` always takes the model that the run started from, as the paper does."""

    @model_validator(mode="after")
    def _stride_gives_pairs(self) -> Self:
        if self.pairs == "cps" and (self.stride or 1) >= self.samples:
            raise SpecError({"stride": f"must be below the number of samples, {self.samples}"})
        return self

    @property
    def base_learning_rate(self) -> float:
        return 6e-5

    @property
    def reference_dtype(self) -> Literal["float32"] | None:
        return "float32" if self.rounds > 1 and self.reference_model == "start" else None

    @property
    def rank_pairs(self) -> list[Pair]:
        return pair_ranks(self.pairs, self.samples, self.stride)

    def trained_on(self) -> list[str]:
        return list(self.utility_weights)

    def build_examples(
        self, trainer: Trainer, sources: Sequence[Segment], label: str
    ) -> list[PreferenceExample]:
        """Section 3.1: from sources to preference pairs."""
        if not sources:
            return []
        # 1. Sample a set H(x) of translations for each source x.
        samples = sample_translations(
            trainer.run, sources, label, self.samples, self.temperature, self.epsilon
        )
        # 2. Rank them by their MBR score, the mean utility against all of H(x) (equation 1).
        rankings = rank_by_mbr(trainer.run, sources, samples, label, self)
        # 3. Select pairs (y_w, y_l) of a better and a worse translation by their ranks.
        return [
            build_pairs(source, ranking, self.rank_pairs)
            for source, ranking in zip(sources, rankings, strict=True)
        ]

    def fit(self, trainer: Trainer) -> None:
        from mtcore.training.preference.log_probs import reference_log_probs
        from mtcore.training.preference.margins import HeldOutMargins
        from mtcore.training.preference.updates import dpo_update
        from mtcore.training.reference_model import ReferenceModel

        run = trainer.run
        counts_pairs = self.batch_unit == "pairs"
        held_out = trainer.data.prepare(trainer.data.held_out)[:_HELD_OUT_SOURCES]
        margins = HeldOutMargins(
            trainer, self.build_examples(trainer, held_out, "held-out sources"), self.beta
        )
        for round_ in training_rounds(trainer, self.rounds):  # the paper has one round
            # Steps 1 to 3, above.
            sources = round_.draw_sources(len(self.rank_pairs) if counts_pairs else 1)
            examples = self.build_examples(trainer, sources, f"training sources{round_.suffix}")
            show_rankings(run, trainer.step, examples)
            examples = drop_sources_without_pairs(examples, len(self.rank_pairs), run.reporter)
            if counts_pairs:
                rng = np.random.default_rng([self.seed, 3, round_.number])
                examples = one_example_per_pair(examples, rng)

            # 4. Compute log π_ref(y|x) once for each translation in a pair. Shapes: (candidates,).
            # In the first round the policy still is the reference model, so no copy is needed.
            needs_start_model = self.reference_model == "start" and round_.number > 1
            log_probs = reference_log_probs(
                run,
                f"Score under the reference model{round_.suffix}",
                examples,
                self.batch_size,
                ReferenceModel(run) if needs_start_model else None,
            )

            # 5. Minimise -log σ(M), averaged over the batch's pairs (equation 4). The margin is
            #    M = β (log π(y_w|x) / π_ref(y_w|x) - log π(y_l|x) / π_ref(y_l|x)) (equation 5).
            #    Shape of M: (pairs,).
            for batch in round_.batches(list(zip(examples, log_probs, strict=True))):
                trainer.report(dpo_update(trainer, batch, self.beta))
                if trainer.should_show_samples:
                    first_example, _ = batch[0]
                    show_pair(run, trainer.step, first_example)
                if trainer.is_at_quarter:
                    margins.report()
