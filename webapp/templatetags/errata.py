"""Filters that every template has."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from mtcore.languages import is_right_to_left
from mtcore.methods import METHODS
from mtcore.metrics import METRICS
from webapp.forms.options import as_text
from webapp.highlights import highlight, with_rewards
from webapp.scores import scores_of

register = template.Library()
register.simple_tag(highlight)
register.simple_tag(with_rewards)
register.filter("as_text", as_text)
register.filter("scores", scores_of)


@register.filter
def lang(code: str) -> SafeString:
    """The attributes of an element that holds text in this language."""
    return format_html('lang="{}" dir="{}"', code, "rtl" if is_right_to_left(code) else "ltr")


@register.filter
def method_title(name: str) -> str:
    return METHODS[name].title


@register.filter
def metric_title(name: str) -> str:
    return METRICS[name].title


@register.filter
def change(value: float, metric: str) -> str:
    return METRICS[metric].display(value, signed=True)


@register.filter
def pairs(mapping: Mapping[Any, Any]) -> Any:
    """In a template, `mapping.items` would find a system that a user has named "items"."""
    return mapping.items()


@register.filter
def score(value: float, metric: str) -> str:
    return METRICS[metric].display(value)


@register.filter
def duration(span: timedelta | float) -> str:
    seconds = round(span.total_seconds() if isinstance(span, timedelta) else span)
    if seconds < 60:
        return f"{seconds} s"
    if seconds < 3600:
        return f"{seconds // 60} min {seconds % 60} s"
    return f"{seconds // 3600} h {seconds % 3600 // 60} min"


@register.filter
def code_spans(text: str) -> SafeString:
    """Docstrings become help texts, and mark names with backticks."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def may_change(thing: Any, user: Any) -> bool:
    return thing.may_change(user)


@register.filter
def sentence(message: str) -> str:
    """An error message, as a sentence of its own. A name or a file's name keeps its case."""
    first = message.split(" ", 1)[0]
    message = message[0].upper() + message[1:] if first.isalpha() and first.islower() else message
    return message if message.endswith((".", "?")) else f"{message}."
