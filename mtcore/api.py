"""Translating from Python, in the same way as a run translates its test sets."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from mtcore.config.base import RunSpec
from mtcore.config.local_resolver import LocalResolver
from mtcore.config.pins import pin
from mtcore.core.segments import Segment
from mtcore.methods import parse_spec
from mtcore.reporting.reporter import Reporter
from mtcore.reporting.results import RunFolder
from mtcore.run.context import RunContext
from mtcore.run.translation import translate_segments
from mtcore.runtime.cache import Cache


def translate(texts: Iterable[str], **options: Any) -> list[str]:
    """`options` are those of a `translate` run. Each call loads the model again."""
    from mtcore.runtime.hardware import tf32

    if isinstance(texts, str):
        raise TypeError("give a list of texts, and not one string")
    # A spec must name a test set, but here the texts take its place.
    parsed = parse_spec(options | {"method": "translate", "test": ["texts"]})
    spec = cast(RunSpec, parsed.model_copy(update={"test": []}))
    with TemporaryDirectory() as folder, tf32(spec.precision == "tf32"):
        cache, reporter = Cache(Path(folder, "cache")), Reporter(lambda _: None)
        pins = pin(spec, LocalResolver(cache, reporter))
        run = RunContext.create(spec, pins, RunFolder(Path(folder)), cache, reporter)
        segments = [Segment(text, (), spec.direction) for text in texts]
        return [translation.text for translation in translate_segments(run, segments, "the texts")]
