"""From an ordinary language code to the tag that a model has for that language."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from langcodes import Language

from mtcore.core.errors import InputError
from mtcore.core.languages import closest, english_name, standardize

# Codes in models' tags that langcodes does not relate to the ordinary code.
_ORDINARY_CODES = {
    "pob": "pt-BR",  # Marian
    "ns": "nso",  # M2M100
    "fuv": "ff",  # NLLB has one variety each of Fula, Pashto and Quechua
    "pbt": "ps",
    "quy": "qu",
}
# NLLB names Korean's script by its alphabet alone, and its Santali is in Ol Chiki despite the tag.
_ORDINARY_SCRIPTS = {("ko", "Hang"): "Kore", ("sat", "Beng"): "Olck"}


def choose_tag(code: str, tags: Iterable[str], loose: bool = False) -> str:
    """The tag, as the model spells it. Unless `loose`, it is never one for another script."""
    return _choose(code, tuple(tags), loose)


@lru_cache(maxsize=256)
def _choose(code: str, tags: tuple[str, ...], loose: bool) -> str:
    if loose and (nearest := closest(code, tags)):
        return nearest
    wanted, known = _parse(code), {}
    for tag in tags:
        with suppress(ValueError):  # not every tag names a language
            known[tag] = _parse(tag)
    script = _script(wanted)

    def distance(tag: str) -> tuple[bool, ...]:
        found = known[tag]
        other_region = found.territory != wanted.territory
        return _script(found) != script, other_region, bool(found.territory), found != wanted

    same = [tag for tag in known if known[tag].language == wanted.language]
    best = min(same, key=distance, default=None) or closest(code, known)
    fault = f"the model has no tag for {english_name(code)} ({code})"
    if best is None:
        raise InputError(fault)
    # A plain `sr` takes the script that the model has. `sr-Latn` and `zh-TW` ask for one.
    asks_for_script = wanted.script or script != _script(Language.make(wanted.language))
    if asks_for_script and _script(known[best]) != script and not loose:
        raise InputError(
            f"{fault}, and its tag {best} is for another script. To use that tag all the same, "
            "set `language_variants` to `loose`"
        )
    return best


def _parse(code: str) -> Language:
    language, dash, rest = code.replace("_", "-").partition("-")
    found = Language.get(standardize(_ORDINARY_CODES.get(language, language) + dash + rest))
    script = _ORDINARY_SCRIPTS.get((str(found.language), str(found.script)), found.script)
    return Language.make(found.language, script=script, territory=found.territory)


def _script(language: Language) -> str | None:
    return language.maximize().script
