from collections.abc import Sequence
from typing import Any

import numpy as np

from mtcore.metrics.comet_model import CometMetric
from mtcore.metrics.neural import ModelOptions, Row, model_field
from mtcore.segments import Segment


class CometOptions(ModelOptions):
    model: str = model_field("Unbabel/wmt22-comet-da")


class Comet(CometMetric):
    name = "comet"
    title = "COMET"
    licence = "Apache-2.0"
    configured_by = ("comet", CometOptions)
    class_identifiers = ("regression_metric",)

    def length(self, row: Row) -> int:
        return max(self.token_counts(row)) + 2  # each text is encoded alone, and cut at 510

    def pairwise(self, segment: Segment, texts: Sequence[str]) -> np.ndarray:
        """Each text is encoded once; only the small estimator sees every pair."""
        import torch

        everything = [segment.source, *texts]
        alone = self.rows([Segment("", ("",), segment.direction)] * len(everything), everything)
        source, *embeddings = self.batched(self._embed, alone)
        with torch.inference_mode():
            references = torch.stack(embeddings)
            scores = [
                self.model.estimate(
                    source.expand_as(references), text.expand_as(references), references
                ).score
                for text in embeddings
            ]
        return torch.stack(scores).double().cpu().numpy()

    def _embed(self, rows: list[Row]) -> Any:
        inputs = self.model.encoder.prepare_sample([row.text for row in rows]).to(self.model.device)
        return self.model.get_sentence_embedding(inputs["input_ids"], inputs["attention_mask"])
