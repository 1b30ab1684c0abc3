"""Makes an archive of datasets of every kind, which test_released_datasets.py opens.

Run it with the released commit's own code and libraries, from a checkout of that commit:

    PYTHONPATH=. .venv/bin/python /path/to/write_datasets.py version-1-datasets.tar.xz

The archive holds the stored files, and `expected.json`, which is what that version read from them.
"""

import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from mtcore.languages import Direction

from mtcore.data.corpus import Corpus
from mtcore.data.importer import import_corpus
from mtcore.data.skipped import SkippedUnits

SPAN = {"start": 4, "end": 9, "severity": "major", "category": "Accuracy"}
INPUTS = {
    # That version dropped inline codes and line breaks. A stored dataset must not get them back.
    "codes": {
        "a.tmx": '<tmx><body>\n<tu><tuv xml:lang="en"><seg>Delete <ph>%s</ph>\nnow?</seg></tuv>'
        '<tuv xml:lang="de"><seg><ph>%s</ph> jetzt löschen?</seg></tuv></tu>\n'
        '<tu><tuv xml:lang="en"><seg>Alone</seg></tuv></tu></body></tmx>'
    },
    "markup": {"a.tsv": 'en\tde\n<g id="7">Go</g> <b>on\t<g id="7">Los</g> <b>\n=1+1\t\'=2\n'},
    "sources": {"a.txt": "One\n\nThree\n"},
    "references": {"a.en": "Yes\nNo\n", "1.de": "Ja\nNein\n", "2.de": "Jo\n\n"},
    "post-edits": {"a.csv": "source,mt,post-edit\nThe bank,Die Bank,Das Ufer\n"},
    "spans": {
        "a.jsonl": json.dumps(
            {"source": "The bird", "translation": "Der Fisch", "spans": [SPAN], "rater": "r1"}
        )
    },
}


def store(files, out):
    with TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        import_corpus([Path(folder, name) for name in files], out, Direction("en", "de"))
    corpus = Corpus(out)
    ratings = corpus.ratings(range(len(corpus))) if corpus.is_rated else []
    return {
        "digest": corpus.digest,
        "rows": [[segment.source, *segment.references] for segment in corpus],
        "ratings": [rating.model_dump(exclude_defaults=True) for rating in ratings],
        "skipped": SkippedUnits(out)[:],
    }


def main(archive):
    with TemporaryDirectory() as folder, tarfile.open(archive, "w:xz") as tar:
        root = Path(folder)
        expected = {name: store(files, root / f"{name}.arrow") for name, files in INPUTS.items()}
        (root / "expected.json").write_text(json.dumps(expected))
        for file in sorted(root.iterdir()):
            tar.add(file, file.name)


if __name__ == "__main__":
    main(sys.argv[1])
