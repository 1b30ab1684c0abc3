"""Adds the characters that the training data needs to the model's vocabulary."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from mtcore.config.training import TrainingSpec
from mtcore.core.segments import Segment
from mtcore.policy.added_characters import VocabularyExtension
from mtcore.policy.families.base import AddedCharacters
from mtcore.policy.policy import Policy
from mtcore.policy.translator import Translator
from mtcore.run.context import RunContext
from mtcore.runtime.batching import batches_by_length
from mtcore.runtime.distributed import world
from mtcore.runtime.heartbeat import heartbeat
from mtcore.training.data import TrainingData

# A model learns to read a character from about this many sentences. Until then, it is better to
# copy a word with that character than to let the model see it.
_MIN_COUNT_TO_READ = 20
_EXAMPLES_PER_CHARACTER = 16
_MAX_EXAMPLES = 512
_OTHER_EXAMPLES = 256
_BATCH_TOKENS = 512
_WEIGHT_DECAY = 0.002
_CHARACTERS_SHOWN = 20


def extend_vocabulary(
    run: RunContext[TrainingSpec], data: TrainingData
) -> VocabularyExtension | None:
    """Returns the extension to train with. The run's policy already has its characters."""
    spec = run.spec
    if not spec.extends_vocabulary:
        return None
    # Twice the rows that the steps use, because some rows are skipped.
    row_count = 2 * spec.max_steps * spec.batch_size if spec.max_steps else len(data)
    characters, examples = _find_missing(run.translator, data.first_rows(row_count))
    if not characters.written:
        return None
    with run.reporter.stage("Extend the vocabulary"):
        run.loader.use_extension(VocabularyExtension(characters))
        sentences = data.prepare([*examples, *data.first_rows(_OTHER_EXAMPLES)])
        # One process fits them, so that all processes get exactly the same weights.
        [corrections] = world.map_across_ranks(
            lambda shard: [_fit_output_rows(run.policy, item) for item in shard], [sentences]
        )
    if new := list(corrections):
        more = f" and {len(new) - _CHARACTERS_SHOWN:,} more" if new[_CHARACTERS_SHOWN:] else ""
        run.reporter.info(f"Added to the vocabulary: {' '.join(new[:_CHARACTERS_SHOWN])}{more}")
    return VocabularyExtension(characters, corrections)


def _find_missing(
    translator: Translator, segments: Iterable[Segment]
) -> tuple[AddedCharacters, list[Segment]]:
    """The characters, and some segments that need them.

    A character is not needed if it is only in text that is carried over from the source.
    """
    family = translator.policy.family
    examples: dict[str, list[Segment]] = defaultdict(list)  # by needed character
    source_counts: Counter[str] = Counter()
    settled: set[str] = set()  # characters about which another segment can tell nothing new
    for segment in segments:
        heartbeat()
        unsettled = set(chain(segment.source, *segment.references)) - settled
        settled |= {item for item in unsettled if family.can_read(item) and family.can_write(item)}
        if not any(
            item in segment.source or len(examples.get(item, ())) < _EXAMPLES_PER_CHARACTER
            for item in unsettled - settled
        ):
            continue
        for sentence in translator.training_segments(segment):
            needed = {item for item in sentence.source if not family.can_read(item)}
            needed.update(
                item for item in chain(*sentence.references) if not family.can_write(item)
            )
            for item in needed:
                examples[item] = [*examples[item], segment][:_EXAMPLES_PER_CHARACTER]
            source_counts.update(needed.intersection(sentence.source))
            settled.update(item for item in needed if source_counts[item] >= _MIN_COUNT_TO_READ)
    written = sorted(examples)
    read = [item for item in written if source_counts[item] >= _MIN_COUNT_TO_READ]
    # Every character gets its first example before any gets its second.
    in_turn = (
        segment
        for rank in range(_EXAMPLES_PER_CHARACTER)
        for item in written
        for segment in examples[item][rank : rank + 1]
    )
    characters = AddedCharacters(written="".join(written), read="".join(read))
    return characters, list(dict.fromkeys(in_turn))[:_MAX_EXAMPLES]


def _fit_output_rows(policy: Policy, sentences: Sequence[Segment]) -> dict[str, Tensor]:
    """Corrections to the new tokens' rows of the output layer, by softmax regression.

    A short run, or one with LoRA, does not move these rows. Without this, all new tokens compete
    for the places where the model used to write `<unk>`, and often a rare one wins.
    """
    if not policy.new_tokens:
        return {}
    states, logits, labels = _observe(policy, sentences)
    scale = states.norm(dim=1).mean()  # makes the weight decay the same for every model
    states = states / scale
    corrections = torch.zeros(len(policy.new_tokens), states.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([corrections], max_iter=50, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        heartbeat()
        optimizer.zero_grad()
        corrected = logits + functional.pad(states @ corrections.T, (1, 0))
        loss = functional.cross_entropy(corrected, labels, reduction="sum")
        loss = loss + _WEIGHT_DECAY * corrections.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    rows = corrections.detach() / scale
    return {token.character: row for token, row in zip(policy.new_tokens, rows, strict=True)}


@torch.no_grad()
def _observe(policy: Policy, sentences: Sequence[Segment]) -> tuple[Tensor, Tensor, Tensor]:
    """The hidden state, the logits and the right class for each token of the references.

    Class 0 is all the old tokens together, and the other classes are the new tokens.
    """
    new_ids = [token.id for token in policy.new_tokens]
    class_of = {token_id: number for number, token_id in enumerate(new_ids, 1)}
    network = policy.network
    new_columns = network.tensor(new_ids)
    other_columns = network.tensor([*new_ids, *policy.suppressed_ids])
    prompts = list(map(policy.prompt, sentences))
    targets = [
        policy.family.target_ids(sentence.references[0])[: prompt.max_new_tokens]
        for sentence, prompt in zip(sentences, prompts, strict=True)
    ]
    states, logits, labels = [], [], []
    for batch in batches_by_length(list(map(len, targets)), _BATCH_TOKENS):
        heartbeat()
        output = network.teacher_force([prompts[i] for i in batch], [[targets[i]] for i in batch])
        all_logits = output.logits.float()
        old = all_logits.index_fill(1, other_columns, -torch.inf).logsumexp(1, keepdim=True)
        logits.append(torch.cat([old, all_logits[:, new_columns]], 1)[output.token_rows].cpu())
        states.append(output.hidden_states[output.token_rows].float().cpu())
        labels += [class_of.get(token_id, 0) for i in batch for token_id in targets[i]]
    return torch.cat(states), torch.cat(logits), torch.tensor(labels)
