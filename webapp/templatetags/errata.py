"""Tags and filters that are available in every template."""

import re
from collections.abc import ItemsView, Mapping
from datetime import timedelta
from uuid import uuid4

from django import template
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from jobs.models import Run
from jobs.models.base import OwnedModel
from jobs.scheduling.dispatch import QueueSnapshot
from jobs.services.run_scores import display_scores
from mtcore.core.languages import is_right_to_left
from mtcore.core.options import as_text
from mtcore.methods import METHODS
from mtcore.metrics import MEASURES
from webapp.presenters.highlights import highlight, highlight_output

register = template.Library()
register.simple_tag(highlight)
register.simple_tag(highlight_output)
register.simple_tag(QueueSnapshot, name="queue_snapshot")
register.filter("as_text", as_text)
register.filter("scores", display_scores)


@register.inclusion_tag("corrections/slot.html", takes_context=True)
def correction_slot(
    context: template.Context, number: int, system_index: int, system: str
) -> dict[str, object]:
    return {
        "url": reverse(
            "correct", args=[context["run"].pk, context["test_index"], number, system_index]
        ),
        "corrections": [
            correction
            for correction in context["corrections"]
            if (correction.number, correction.system) == (number, system)
        ],
    }


@register.simple_tag
def queue_place(queue: QueueSnapshot, run: Run) -> str:
    if queue.blocked_reason(run):
        return "No worker can take it"
    position = queue.queue_position(run)  # None if it has started since the list was read
    return f"Number {position:,} in the queue" if position else ""


@register.simple_tag
def unique_id() -> str:
    """An element's id that is unique even among the fragments that htmx adds to a page."""
    return f"id-{uuid4().hex}"


@register.filter
def lang_attrs(code: str) -> SafeString:
    """The attributes of an element that holds text in this language."""
    return format_html('lang="{}" dir="{}"', code, "rtl" if is_right_to_left(code) else "ltr")


@register.filter
def method_title(name: str) -> str:
    return METHODS[name].title


@register.filter
def metric_title(name: str) -> str:
    return MEASURES[name].title


@register.filter
def synthetic_error_title(error_type: str) -> str:
    false_alarms = {"sound": "False alarm: sentence", "sound_number": "False alarm: number"}
    return false_alarms.get(error_type, error_type.replace("_", " ").capitalize())


@register.filter
def score_change(value: float, metric: str) -> str:
    return MEASURES[metric].display(value, signed=True)


@register.filter
def dict_items(mapping: Mapping[object, object]) -> ItemsView[object, object]:
    """In a template, `mapping.items` would find a system that a user has named "items"."""
    return mapping.items()


@register.filter
def score(value: float, metric: str) -> str:
    return MEASURES[metric].display(value)


@register.filter
def duration(elapsed: timedelta | float) -> str:
    seconds = round(elapsed.total_seconds() if isinstance(elapsed, timedelta) else elapsed)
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
    """Show names in backticks as code. Help texts come from docstrings, which use backticks."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def editable_by(row: OwnedModel, user: User) -> bool:
    return row.is_editable_by(user)


@register.filter
def as_sentence(message: str) -> str:
    """Give a message a capital letter and a full stop. Option and file names keep their case."""
    first_word = message.split(" ", 1)[0]
    if first_word.isalpha() and first_word.islower():
        message = message[0].upper() + message[1:]
    return message if message.endswith((".", "?")) else f"{message}."
