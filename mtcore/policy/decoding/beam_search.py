"""Beam search with length normalisation."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import torch

from mtcore.policy.backends.base import Network, Prompt
from mtcore.policy.decoding.token_selection import top_k
from mtcore.policy.decoding.vocabulary import Vocabulary

# These are plain tuples, because the search creates very many of them.
_Beam = tuple[float, list[int]]  # (score, output ids)
_Candidate = tuple[float, int, int, bool]  # (score, parent's row, token, whether the token ends it)
_score_of = itemgetter(0)


def beam_search(
    network: Network, vocabulary: Vocabulary, prompts: Sequence[Prompt], num_beams: int
) -> list[list[int]]:
    """For each prompt, the token ids of the translation with the best log-probability per token.

    A prompt's search stops as in transformers: when it has `num_beams` finished beams, and no
    unfinished beam, at its current length, scores better than the worst of them. Unlike in
    transformers, a finished beam always wins over one that was cut off at the length limit.
    """
    decoder = network.start_decoding(prompts)
    # The unfinished beams of each prompt that is still being searched, in the order of the
    # decoder's rows. Their score is the sum of their tokens' log-probabilities.
    active: dict[int, list[_Beam]] = {index: [(0.0, [])] for index in range(len(prompts))}
    # Each prompt's finished beams, best first. Their score is divided by their length.
    finished: list[list[_Beam]] = [[] for _ in prompts]
    output_ids: list[list[int]] = [[] for _ in prompts]
    length = 0

    while active:
        length += 1
        # Find each row's best next tokens. Take 2 * num_beams of them, so that there are enough
        # to continue even if some of them end the translation.
        log_probs = decoder.logits.float().log_softmax(-1)  # (rows, vocab_size)
        log_probs.index_fill_(1, vocabulary.suppressed_ids, -torch.inf)
        top_log_probs, top_ids = top_k(log_probs, 2 * num_beams)
        row_log_probs = top_log_probs.tolist()
        row_tokens = top_ids.tolist()
        row_is_end = vocabulary.is_end[top_ids].tolist()

        parent_rows: list[int] = []
        next_tokens: list[int] = []
        first_row = 0  # of the current prompt
        for prompt_index, beams in list(active.items()):
            # Extend each beam by each of its best tokens, and rank all these candidates.
            candidates: list[_Candidate] = [
                (beam_score + log_prob, row, token, is_end)
                for row, (beam_score, _) in enumerate(beams, first_row)
                for log_prob, token, is_end in zip(
                    row_log_probs[row], row_tokens[row], row_is_end[row], strict=True
                )
            ]
            candidates.sort(key=_score_of, reverse=True)

            # A candidate that ends becomes a finished beam, if it is among the best `num_beams`.
            # The best `num_beams` candidates that do not end become the next beams.
            finished_beams = finished[prompt_index]
            next_beams: list[_Beam] = []
            beam_rows: list[int] = []
            for rank, (score, row, token, is_end) in enumerate(candidates):
                _, parent_ids = beams[row - first_row]
                if not is_end:
                    next_beams.append((score, [*parent_ids, token]))
                    beam_rows.append(row)
                    if len(next_beams) == num_beams:
                        break
                elif rank < num_beams:
                    finished_beams.append((score / length, [*parent_ids, token]))
            finished_beams.sort(key=_score_of, reverse=True)
            first_row += len(beams)

            # Either stop this prompt's search, or put its beams in the next step's batch.
            at_length_limit = length >= prompts[prompt_index].max_new_tokens
            if at_length_limit or _is_done(next_beams, finished_beams, length, num_beams):
                _, output_ids[prompt_index] = (finished_beams or next_beams)[0]
                del active[prompt_index]
            else:
                active[prompt_index] = next_beams
                parent_rows += beam_rows
                next_tokens += [ids[-1] for _, ids in next_beams]

        if active:
            decoder.step(np.array(parent_rows), np.array(next_tokens))
    return output_ids


def _is_done(beams: list[_Beam], finished_beams: list[_Beam], length: int, num_beams: int) -> bool:
    """Whether a prompt's search can stop. Both lists have their best beam first."""
    if not beams:
        return True
    if len(finished_beams) < num_beams:
        return False
    return _score_of(beams[0]) / length <= _score_of(finished_beams[num_beams - 1])
