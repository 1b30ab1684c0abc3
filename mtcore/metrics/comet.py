"""COMET, the reference-based regression metric, with faster versions for MBR."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mtcore.core.segments import Segment
from mtcore.metrics.comet_base import CometMetric
from mtcore.metrics.neural import MetricInput, ModelOptions, model_field
from mtcore.runtime.hub import ModelName

if TYPE_CHECKING:
    from torch import Tensor

_ESTIMATOR_BATCH_SIZE = 1024  # pairs of a hypothesis and a reference


class CometOptions(ModelOptions):
    model: ModelName = model_field("Unbabel/wmt22-comet-da")


class Comet(CometMetric):
    name = "comet"
    title = "COMET"
    licence = "Apache-2.0"
    options_name = "comet"
    options_class = CometOptions
    class_identifiers = ("regression_metric",)

    def input_length(self, metric_input: MetricInput) -> int:
        # Each text is encoded separately, and is truncated at 510 tokens instead of 512.
        return max(self.token_counts(metric_input)) + 2

    def score_pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """Each text is encoded once. Only the small estimator runs on every pair."""
        source, embeddings = self._embed_source_and_texts(segment, texts)
        hypotheses_per_batch = max(_ESTIMATOR_BATCH_SIZE // len(texts), 1)
        scores = [
            self._estimate(
                source,
                hypotheses.repeat_interleave(len(texts), 0),
                embeddings.repeat(len(hypotheses), 1),
            )
            for hypotheses in embeddings.split(hypotheses_per_batch)
        ]
        return np.concatenate(scores).reshape(len(texts), -1)

    def score_aggregated(
        self, segment: Segment, texts: Sequence[str], weights: np.ndarray
    ) -> np.ndarray:
        source, embeddings = self._embed_source_and_texts(segment, texts)
        mean_embedding = embeddings.new_tensor(weights) @ embeddings
        return self._estimate(source, embeddings, mean_embedding.expand_as(embeddings))

    def _embed_source_and_texts(
        self, segment: Segment, texts: Sequence[str]
    ) -> tuple[Tensor, Tensor]:
        """Sentence embeddings, with the shapes (hidden,) and (texts, hidden)."""
        import torch

        sentences = [segment.source, *texts]
        empty_segment = Segment("", ("",), segment.direction)  # only the `text` is embedded
        inputs = self.build_inputs([empty_segment] * len(sentences), sentences)
        source, *embeddings = self.run_in_batches(self._embed_batch, inputs)
        return source, torch.stack(embeddings)

    def _embed_batch(self, batch: list[MetricInput]) -> Sequence[Tensor]:
        texts = [metric_input.text for metric_input in batch]
        encoded = self.model.encoder.prepare_sample(texts).to(self.model.device)
        return self.model.get_sentence_embedding(encoded["input_ids"], encoded["attention_mask"])

    def _estimate(self, source: Tensor, hypotheses: Tensor, references: Tensor) -> np.ndarray:
        import torch

        with torch.inference_mode():
            scores = self.model.estimate(source.expand_as(hypotheses), hypotheses, references).score
        return scores.double().cpu().numpy()
