"""A translation as HTML, with its errors marked.

The text is split on the server, because JavaScript counts offsets in UTF-16 code units.
"""

from collections.abc import Sequence
from itertools import pairwise

from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from mtcore.core.segments import Annotation, Omission, SeverityMap
from mtcore.core.text import TOKEN_PATTERN
from mtcore.reporting.events import TokenReward
from mtcore.reporting.results import Output
from mtcore.training.rl.token_rewards import span_rewards


def highlight(
    text: str, annotation: Annotation | None, tokens: Sequence[TokenReward] = ()
) -> SafeString:
    annotation = annotation or Annotation(unscored_from=0)
    unscored_from = len(text) if annotation.unscored_from is None else annotation.unscored_from
    boundaries = {0, len(text), unscored_from, *(omission.at for omission in annotation.omissions)}
    boundaries.update(offset for span in annotation.spans for offset in (span.start, span.end))
    parts = []
    for start, end in pairwise([*sorted(boundaries), None]):
        parts += [
            _omission_html(omission) for omission in annotation.omissions if omission.at == start
        ]
        if start is None or end is None:
            break
        piece = _text_with_rewards(text, start, end, tokens)
        if span := next(
            (span for span in annotation.spans if span.start <= start < span.end), None
        ):
            confidence = "" if span.confidence is None else f", {span.confidence:.0%} confidence"
            piece = format_html(
                '<mark class="{0}" tabindex="0" data-tip="{0} error{1}">{2}</mark>',
                span.severity,
                confidence,
                piece,
            )
        elif start >= unscored_from:
            piece = format_html(
                '<span class="unscored" tabindex="0" data-tip="not scored">{}</span>', piece
            )
        parts.append(piece)
    parts += [_token_html("", token) for token in tokens if token.start >= len(text)]
    return mark_safe("".join(parts))


def highlight_output(
    output: Output, rewards: tuple[SeverityMap, float] | None = None
) -> SafeString:
    """Highlight an output. If `rewards` is given, also show each token's reward.

    `rewards` is a severity map and an omission weight. The tokens of an outside system are not
    known, so its words are used instead.
    """
    tokens = []
    if rewards and output.annotation:
        text = output.text
        offsets = output.tokens or [
            *(match.span() for match in TOKEN_PATTERN.finditer(text)),
            (len(text), len(text)),  # the end token
        ]
        token_rewards = span_rewards(text, offsets, output.finished, output.annotation, *rewards)
        tokens = [
            TokenReward(start=start, end=end, reward=reward)
            for (start, end), reward in zip(offsets, token_rewards, strict=True)
        ]
    return highlight(output.text, output.annotation, tokens)


def _omission_html(omission: Omission) -> SafeString:
    return format_html(
        '<mark class="omission {0}" tabindex="0" data-tip="{0} omission" data-text="{1}"></mark>',
        omission.severity,
        omission.text,
    )


def _text_with_rewards(
    text: str, start: int, end: int, tokens: Sequence[TokenReward]
) -> SafeString:
    """Render `text[start:end]`, with the reward of each token that ends in that range."""
    parts = []
    for token in tokens:
        if start < token.end <= end and token.start < len(text):
            parts.append(_token_html(text[start : token.end], token))
            start = token.end
    return mark_safe("".join([*parts, format_html("{}", text[start:end])]))


def _token_html(piece: str, token: TokenReward) -> SafeString:
    css_class = "token" if piece else "token end"
    return format_html(
        '<span class="{}" data-reward="{}">{}</span>', css_class, f"{token.reward:.3g}", piece
    )
