"""A small parallel corpus, made from patterns."""

import json

_SUBJECTS = [
    ("We see", "Wir sehen"),
    ("I need", "Ich brauche"),
    ("She finds", "Sie findet"),
    ("They want", "Sie wollen"),
]
_OBJECTS = [
    ("a bird", "einen Vogel"),
    ("the hospital", "das Krankenhaus"),
    ("2 tables", "2 Tische"),
    ("a green door", "eine grüne Tür"),
]
_TIMES = [
    ("", ""),
    (" today", " heute"),
    (" now", " jetzt"),
    (" at 7", " um 7"),
    (" again", " wieder"),
]

PAIRS = [
    (f"{subject_en} {object_en}{time_en}.", f"{subject_de}{time_de} {object_de}.")
    for subject_en, subject_de in _SUBJECTS
    for object_en, object_de in _OBJECTS
    for time_en, time_de in _TIMES
]
WRONG_WORD = "рыба"  # the only Cyrillic word, so that a tiny annotator can learn to mark it
TEST = PAIRS[::9]
TRAIN = [pair for pair in PAIRS if pair not in TEST]


def tsv(pairs, header="en\tde"):
    return "".join(f"{line}\n" for line in [header, *map("\t".join, pairs)])


def rated_jsonl(pairs, references=False):
    """Rated data as JSON Lines. Each pair appears twice: correct, and with a wrong last word."""
    rows = []
    for source, target in pairs:
        start = target.rindex(" ") + 1
        error_spans = [{"start": start, "end": start + len(WRONG_WORD), "severity": "major"}]
        for text, spans in ((target, []), (f"{target[:start]}{WRONG_WORD}.", error_spans)):
            row = {"source": source, "translation": text, "spans": spans}
            rows.append(json.dumps(row | ({"reference": target} if references else {})))
    return "\n".join(rows)
