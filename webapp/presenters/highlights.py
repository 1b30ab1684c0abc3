"""A translation as HTML, with its errors marked.

Text is cut here and not in the browser, which counts offsets in UTF-16 units.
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
    found = annotation or Annotation(unscored_from=0)
    unscored = len(text) if found.unscored_from is None else found.unscored_from
    cuts = {0, len(text), unscored, *(lost.at for lost in found.omissions)}
    cuts.update(edge for span in found.spans for edge in (span.start, span.end))
    parts = []
    for start, end in pairwise([*sorted(cuts), None]):
        parts += [_omission(lost) for lost in found.omissions if lost.at == start]
        if start is None or end is None:
            break
        piece = _with_rewards(text, start, end, tokens)
        if span := next((span for span in found.spans if span.start <= start < span.end), None):
            sure = "" if span.confidence is None else f", {span.confidence:.0%} sure"
            piece = format_html(
                '<mark class="{0}" tabindex="0" data-tip="{0} error{1}">{2}</mark>',
                span.severity,
                sure,
                piece,
            )
        elif start >= unscored:
            piece = format_html(
                '<span class="unscored" tabindex="0" data-tip="not scored">{}</span>', piece
            )
        parts.append(piece)
    parts += [_token("", token) for token in tokens if token.start >= len(text)]
    return mark_safe("".join(parts))


def highlight_output(
    output: Output, rewards: tuple[SeverityMap, float] | None = None
) -> SafeString:
    """With a map and an omission weight, each token has the reward for the errors shown.

    An outside system's tokens are not known, so its words stand for them.
    """
    tokens = []
    if rewards and output.annotation:
        text = output.text
        ranges = output.tokens or [
            *(unit.span() for unit in TOKEN_PATTERN.finditer(text)),
            (len(text),) * 2,
        ]
        values = span_rewards(text, ranges, output.finished, output.annotation, *rewards)
        tokens = [
            TokenReward(start=start, end=end, reward=value)
            for (start, end), value in zip(ranges, values, strict=True)
        ]
    return highlight(output.text, output.annotation, tokens)


def _omission(lost: Omission) -> SafeString:
    return format_html(
        '<mark class="omission {0}" tabindex="0" data-tip="{0} omission" data-text="{1}"></mark>',
        lost.severity,
        lost.text,
    )


def _with_rewards(text: str, start: int, end: int, tokens: Sequence[TokenReward]) -> SafeString:
    """Each token that ends here is followed by its reward, which the page shows on request."""
    parts = []
    for token in tokens:
        if start < token.end <= end and token.start < len(text):
            parts.append(_token(text[start : token.end], token))
            start = token.end
    return mark_safe("".join([*parts, format_html("{}", text[start:end])]))


def _token(piece: str, token: TokenReward) -> SafeString:
    kind = "token" if piece else "token end"
    return format_html(
        '<span class="{}" data-reward="{}">{}</span>', kind, f"{token.reward:.3g}", piece
    )
