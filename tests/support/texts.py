"""A small parallel corpus, made from patterns."""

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
TEST = PAIRS[::9]
TRAIN = [pair for pair in PAIRS if pair not in TEST]


def tsv(pairs, header="en\tde"):
    return "".join(f"{line}\n" for line in [header, *map("\t".join, pairs)])
