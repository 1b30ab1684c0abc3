"""What decoding needs to know about the model's output vocabulary."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Vocabulary:
    is_end: np.ndarray  # (vocab_size,) true for a token that ends a translation
    suppressed_ids: Tensor  # never generated: special tokens, such as `<unk>`, and unused ids

    @property
    def size(self) -> int:
        return len(self.is_end)
