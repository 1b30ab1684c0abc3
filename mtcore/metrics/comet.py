from collections.abc import Sequence
from typing import Any

import numpy as np

from mtcore.core.segments import Segment
from mtcore.metrics.comet_base import CometMetric
from mtcore.metrics.neural import ModelOptions, Row, model_field
from mtcore.runtime.hub import ModelName

_PAIRS = 1024  # at once, through the estimator


class CometOptions(ModelOptions):
    model: ModelName = model_field("Unbabel/wmt22-comet-da")


class Comet(CometMetric):
    name = "comet"
    title = "COMET"
    licence = "Apache-2.0"
    options_name = "comet"
    options_class = CometOptions
    class_identifiers = ("regression_metric",)

    def length(self, row: Row) -> int:
        return max(self.token_counts(row)) + 2  # each text is encoded alone, and cut at 510

    def score_pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """Each text is encoded once; only the small estimator sees every pair."""
        source, embeddings = self._embeddings(segment, texts)
        rows = max(_PAIRS // len(texts), 1)
        scores = [
            self._estimate(
                source, part.repeat_interleave(len(texts), 0), embeddings.repeat(len(part), 1)
            )
            for part in embeddings.split(rows)
        ]
        return np.concatenate(scores).reshape(len(texts), -1)

    def score_aggregated(
        self, segment: Segment, texts: Sequence[str], shares: np.ndarray
    ) -> np.ndarray:
        source, embeddings = self._embeddings(segment, texts)
        mean = embeddings.new_tensor(shares) @ embeddings
        return self._estimate(source, embeddings, mean.expand_as(embeddings))

    def _embeddings(self, segment: Segment, texts: Sequence[str]) -> tuple[Any, Any]:
        import torch

        everything = [segment.source, *texts]
        alone = self.rows([Segment("", ("",), segment.direction)] * len(everything), everything)
        source, *embeddings = self.batched(self._embed, alone)
        return source, torch.stack(embeddings)

    def _estimate(self, source: Any, texts: Any, references: Any) -> np.ndarray:
        import torch

        with torch.inference_mode():
            scores = self.model.estimate(source.expand_as(texts), texts, references).score
        return scores.double().cpu().numpy()

    def _embed(self, rows: list[Row]) -> Any:
        inputs = self.model.encoder.prepare_sample([row.text for row in rows]).to(self.model.device)
        return self.model.get_sentence_embedding(inputs["input_ids"], inputs["attention_mask"])
