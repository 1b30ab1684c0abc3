"""Finds a model's own tag, such as `deu_Latn`, for an ordinary language code, such as `de`."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from langcodes import Language

from mtcore.core.errors import InputError
from mtcore.core.languages import closest_language, english_name, standardize_language

# Codes in models' tags that langcodes does not relate to the ordinary code.
_ORDINARY_CODES = {
    "pob": "pt-BR",  # Marian
    "ns": "nso",  # M2M100
    "fuv": "ff",  # NLLB has one variety each of Fula, Pashto and Quechua
    "pbt": "ps",
    "quy": "qu",
}
# NLLB's tag for Korean names only the alphabet (Hangul), and its tag for Santali names the Bengali
# script although the model writes Ol Chiki.
_ORDINARY_SCRIPTS = {("ko", "Hang"): "Kore", ("sat", "Beng"): "Olck"}


def choose_tag(code: str, tags: Iterable[str], loose: bool = False) -> str:
    """Returns the best of `tags`. A tag for another script is an error, unless `loose` is true."""
    return _choose_tag(code, tuple(tags), loose)


@lru_cache(maxsize=256)
def _choose_tag(code: str, tags: tuple[str, ...], loose: bool) -> str:
    if loose and (nearest_tag := closest_language(code, tags)):
        return nearest_tag
    requested = _parse(code)
    requested_script = _likely_script(requested)
    language_of_tag = {}
    for tag in tags:
        with suppress(ValueError):  # not every tag names a language
            language_of_tag[tag] = _parse(tag)

    def mismatches(tag: str) -> tuple[bool, ...]:
        """The sort key. It prefers the same script, then the same region, then no region."""
        language = language_of_tag[tag]
        return (
            _likely_script(language) != requested_script,
            language.territory != requested.territory,
            bool(language.territory),
            language != requested,
        )

    candidates = [
        tag for tag, language in language_of_tag.items() if language.language == requested.language
    ]
    best_tag = min(candidates, key=mismatches, default=None) or closest_language(
        code, language_of_tag
    )
    message = f"the model has no tag for {english_name(code)} ({code})"
    if best_tag is None:
        raise InputError(message)
    # A plain `sr` accepts any script that the model has. `sr-Latn` and `zh-TW` require their own.
    default_script = _likely_script(Language.make(requested.language))
    requires_script = requested.script or requested_script != default_script
    has_other_script = _likely_script(language_of_tag[best_tag]) != requested_script
    if requires_script and has_other_script and not loose:
        raise InputError(
            f"{message}, and its tag {best_tag} is for another script. To use that tag anyway, "
            "set `language_variants` to `loose`"
        )
    return best_tag


def _parse(code: str) -> Language:
    """Parses an ordinary code or a model's tag into its language, script and region."""
    subtag, dash, other_subtags = code.replace("_", "-").partition("-")
    parsed = Language.get(
        standardize_language(_ORDINARY_CODES.get(subtag, subtag) + dash + other_subtags)
    )
    script = _ORDINARY_SCRIPTS.get((str(parsed.language), str(parsed.script)), parsed.script)
    return Language.make(parsed.language, script=script, territory=parsed.territory)


def _likely_script(language: Language) -> str | None:
    return language.maximize().script
