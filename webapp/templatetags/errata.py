"""Filters that every template has."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from jobs.services.run_scores import scores_of
from mtcore.core.languages import is_right_to_left
from mtcore.methods import METHODS
from mtcore.metrics import MEASURES
from webapp.presenters.highlights import highlight, with_rewards
from webapp.presenters.labels import as_text

register = template.Library()
register.simple_tag(highlight)
register.simple_tag(with_rewards)
register.filter("as_text", as_text)
register.filter("scores", scores_of)


@register.inclusion_tag("corrections/slot.html", takes_context=True)
def correction_slot(context: Any, number: int, place: int, system: str) -> dict[str, Any]:
    return {
        "url": reverse("correct", args=[context["run"].pk, context["index"], number, place]),
        "corrections": [
            c for c in context["corrections"] if (c.number, c.system) == (number, system)
        ],
    }


@register.filter
def lang(code: str) -> SafeString:
    """The attributes of an element that holds text in this language."""
    return format_html('lang="{}" dir="{}"', code, "rtl" if is_right_to_left(code) else "ltr")


@register.filter
def method_title(name: str) -> str:
    return METHODS[name].title


@register.filter
def metric_title(name: str) -> str:
    return MEASURES[name].title


@register.filter
def planted_title(kind: str) -> str:
    alarms = {"sound": "False alarm: sentence", "sound_number": "False alarm: number"}
    return alarms.get(kind, kind.replace("_", " ").capitalize())


@register.filter
def change(value: float, metric: str) -> str:
    return MEASURES[metric].display(value, signed=True)


@register.filter
def pairs(mapping: Mapping[Any, Any]) -> Any:
    """In a template, `mapping.items` would find a system that a user has named "items"."""
    return mapping.items()


@register.filter
def score(value: float, metric: str) -> str:
    return MEASURES[metric].display(value)


@register.filter
def duration(span: timedelta | float) -> str:
    seconds = round(span.total_seconds() if isinstance(span, timedelta) else span)
    if seconds < 60:
        return f"{seconds} s"
    if seconds < 3600:
        return f"{seconds // 60} min {seconds % 60} s"
    return f"{seconds // 3600} h {seconds % 3600 // 60} min"


@register.filter
def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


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
