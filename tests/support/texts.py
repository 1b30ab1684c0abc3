"""A small parallel corpus, made from patterns."""

import json
from itertools import product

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
    (f"{subject[0]} {thing[0]}{time[0]}.", f"{subject[1]}{time[1]} {thing[1]}.")
    for subject, thing, time in product(_SUBJECTS, _OBJECTS, _TIMES)
]
WRONG = "рыба"  # in letters that no other text has, so that a tiny annotator can learn it
TEST = PAIRS[::9]
TRAIN = [pair for pair in PAIRS if pair not in TEST]


def tsv(pairs, header="en\tde"):
    return "".join(f"{line}\n" for line in [header, *map("\t".join, pairs)])


def rated(pairs, references=False):
    """JSON Lines in which each pair comes right, and with WRONG for its last word."""
    rows = []
    for source, target in pairs:
        start = target.rindex(" ") + 1
        wrong = [{"start": start, "end": start + len(WRONG), "severity": "major"}]
        for text, spans in ((target, []), (f"{target[:start]}{WRONG}.", wrong)):
            row = {"source": source, "translation": text, "spans": spans}
            rows.append(json.dumps(row | ({"reference": target} if references else {})))
    return "\n".join(rows)
