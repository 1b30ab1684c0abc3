"""`make text-handling`: measures the figures in docs/text.md.

python -m tests.benchmarks.text_handling [PART ...]
"""

import json
import os
import re
import sys
import time
from itertools import chain, islice
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from xml.etree import ElementTree

import sacrebleu

from mtcore.api import translate
from mtcore.core.languages import Direction
from mtcore.core.segments import Segment
from tests.support import catalogues

T5 = "google-t5/t5-small"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA = Path(os.environ["ERRATA_TEST_DATA"])
TAG = re.compile(r"</?[A-Za-z][^<>]*>")
EN_DE = {"source_lang": "en", "target_lang": "de"}
QUICK_DECODING = {"decode": "greedy", "precision": "bf16"}


def lines(name):
    return (DATA / name).read_text(encoding="utf-8-sig").splitlines()


def markup_sets():
    sets = {
        name: [lines(f"markup/eurlex/dev-{name}.{language}") for language in ("en", "de")]
        for name in ("glossary", "eurlex")
    }
    english, german = (
        json.loads((DATA / f"markup/salesforce/ende_{language}_dev.json").read_bytes())["text"]
        for language in ("en", "de")
    )
    sets["salesforce"] = [list(english.values()), [german[key] for key in english]]
    return sets


def chrf(texts, references):
    return sacrebleu.corpus_chrf(texts, [references]).score


def is_well_formed(text):
    try:
        ElementTree.fromstring(f"<segment>{text}</segment>")
    except ElementTree.ParseError:
        return False
    return True


def has_source_tags(source, text):
    same_tags = sorted(TAG.findall(source)) == sorted(TAG.findall(text))
    return same_tags and (is_well_formed(text) or not is_well_formed(source))


def tagged_text_chrf(texts, references):
    """chrF of the text inside each pair of inline codes."""
    pair = re.compile(r'<g id="(\d+)">(.*?)</g>')
    inside = [
        (dict(pair.findall(text)).get(code, ""), expected)
        for text, reference in zip(texts, references, strict=True)
        for code, expected in pair.findall(reference)
    ]
    return chrf(*map(list, zip(*inside, strict=True)))


def without_tags(texts):
    return [TAG.sub("", text) for text in texts]


def tags(model):
    for name, (sources, references) in markup_sets().items():
        options = {} if (model, name) == (T5, "glossary") else QUICK_DECODING
        texts = translate(sources, model=model, **EN_DE, **options)
        right = sum(map(has_source_tags, sources, texts))
        print(f"{model}, {name}: {right} of {len(texts)} have the source's tags", flush=True)
        if name == "glossary":
            print(f"  chrF inside the tags: {tagged_text_chrf(texts, references):.1f}")
        if name == "glossary" and model == T5:
            untagged = translate(without_tags(sources), model=model, **EN_DE, **options)
            plain_references = without_tags(references)
            print(
                f"  chrF without the tags: {chrf(without_tags(texts), plain_references):.1f}; "
                f"from untagged sources: {chrf(untagged, plain_references):.1f}"
            )


def paragraphs(size=12, count=30):
    sources, references = (
        lines(f"parallel/ntrex/{name}")[: size * count]
        for name in ("newstest2019-src.eng.txt", "newstest2019-ref.deu.txt")
    )

    def join(texts):
        return [" ".join(texts[start : start + size]) for start in range(0, len(texts), size)]

    for label, texts in (
        ("singly", join(translate(sources, model=T5, **EN_DE))),
        ("as one segment", translate(join(sources), model=T5, **EN_DE)),
    ):
        print(f"{size} sentences {label}: chrF {chrf(texts, join(references)):.1f}", flush=True)


def django_catalogues():
    """The tuned model is trained on the admin's catalogue."""
    from mtcore.cli.main import main

    for language in ("de", "fr"):
        folder = Path(mkdtemp())
        languages = {"source_lang": "en", "target_lang": language}
        train = str(catalogues.django_path(language, "contrib/admin"))
        spec = {"method": "sft", "model": T5, "train": train, "epochs": 4, **languages}
        spec |= QUICK_DECODING
        (folder / "spec.json").write_text(json.dumps(spec))
        assert not main(["run", str(folder / "spec.json"), "--out", str(folder / "out")])
        for label, model in (("stock", T5), ("tuned", str(folder / "out" / "model"))):
            sources = {
                path: catalogues.messages(path)[0] for path in catalogues.all_paths(language)
            }
            texts = translate(chain(*sources.values()), model=model, **languages, **QUICK_DECODING)
            remaining = iter(texts)
            errors = "".join(
                catalogues.format_errors(path, islice(remaining, len(part)), folder / "out.po")
                for path, part in sources.items()
            )
            print(
                f"{language}, {label}: {len(texts)} messages in {len(sources)} catalogues, "
                f"msgfmt: {errors or 'all pass'}",
                flush=True,
            )


def overhead(rounds=7):
    """Beam search on single plain sentences, with and without the pre- and post-processing."""
    from mtcore.methods import parse_spec
    from mtcore.policy.loading import load_policy
    from mtcore.policy.translator import Translator
    from mtcore.runtime import hub

    spec = parse_spec({"method": "translate", "model": T5, "test": ["-"], **EN_DE})
    policy = load_policy(hub.ModelFiles(hub.download(hub.pin_model(T5))), spec)
    translator = Translator(policy, spec)
    chat = [line.split("\t")[0] for line in lines("parallel/bcontrast/dev.en-de.tsv")[1:]]
    news = lines("parallel/ntrex/newstest2019-src.eng.txt")
    for name, sources, count in (("chat", chat, 200), ("news", news, 60)):
        segments = [Segment(source, (), Direction("en", "de")) for source in dict.fromkeys(sources)]
        segments = [item for item in segments if translator.training_segments(item) == [item]]
        seconds = {policy: [], translator: []}
        for number in range(rounds):
            for side in [policy, translator][:: 1 if number % 2 else -1]:
                started = time.perf_counter()
                side.search(segments[:count], 4)
                seconds[side].append(time.perf_counter() - started)
        bare, whole = map(median, seconds.values())
        print(f"{name}: {whole:.2f} s against {bare:.2f} s bare, {whole / bare - 1:+.1%}")


PARTS = {
    "t5": lambda: tags(T5),
    "smollm2": lambda: tags(SMOLLM),
    "paragraphs": paragraphs,
    "catalogues": django_catalogues,
    "overhead": overhead,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
