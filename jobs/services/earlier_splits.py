"""Lists the earlier splits that the split of a grown dataset may have to follow."""

from collections import defaultdict
from contextlib import suppress
from typing import cast
from uuid import UUID

from jobs.models import Dataset
from mtcore.core.errors import InputError
from mtcore.core.languages import same_language
from mtcore.data.corpus import Corpus
from mtcore.data.earlier_splits import EarlierSplit
from mtcore.data.split import SplitName


def earlier_splits(dataset: Dataset) -> list[EarlierSplit]:
    """The splits of other datasets in its languages: first those that runs use, then the newest."""
    parts = Dataset.objects.filter(split__isnull=False, status=Dataset.Status.READY)
    own_splits = set(parts.filter(parent=dataset).values_list("split", flat=True))
    used_splits = set(parts.filter(runs__isnull=False).values_list("split", flat=True))
    splits: dict[UUID | None, list[tuple[SplitName, Corpus]]] = defaultdict(list)
    for part in parts.order_by("-pk"):
        is_same_direction = all(map(same_language, part.direction, dataset.direction))
        if is_same_direction and part.split not in own_splits:
            with suppress(InputError):  # it was deleted a moment ago
                corpus = part.corpus()
                splits[part.split].append((cast(SplitName, part.part), corpus))
    return [splits[split] for split in sorted(splits, key=lambda split: split not in used_splits)]
