"""Django's own gettext catalogues, as real text with placeholders."""

import subprocess
from pathlib import Path

import django
import polib


def django_path(language, part):
    return Path(django.__file__).parent / part / "locale" / language / "LC_MESSAGES" / "django.po"


def all_paths(language):
    return sorted(Path(django.__file__).parent.glob(f"**/{language}/LC_MESSAGES/*.po"))


def messages(path):
    """The sources and the translators' texts, with one item for each plural form."""
    pairs = []
    for entry in polib.pofile(str(path)):
        if entry.msgid_plural:
            pairs += [
                (entry.msgid_plural if form else entry.msgid, text)
                for form, text in entry.msgstr_plural.items()
            ]
        else:
            pairs.append((entry.msgid, entry.msgstr))
    return [source for source, _ in pairs], [text for _, text in pairs]


def format_errors(path, texts, out):
    """What `msgfmt --check-format` says about the catalogue with these texts in it."""
    catalogue, remaining = polib.pofile(str(path)), iter(texts)
    for entry in catalogue:
        if entry.msgid_plural:
            entry.msgstr_plural = {form: next(remaining) for form in entry.msgstr_plural}
        else:
            entry.msgstr = next(remaining)
    catalogue.save(str(out))
    command = ["msgfmt", "--check-format", "--output-file", out.with_suffix(".mo"), out]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.stderr if result.returncode else ""
