"""The user-defined types with which our TMX and XLIFF files hold what those formats cannot.

The writers use them, and the readers recognise them. Other tools ignore them.
"""

# XML 1.0 forbids these characters, so each is written as an inline code with a type of its own.
TYPE_OF_CHARACTER = {
    chr(number): f"x-ch-{number:04X}"
    for number in (*range(1, 9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF)
}
CHARACTER_OF_TYPE = {name: character for character, name in TYPE_OF_CHARACTER.items()}
# A TMX <prop> or an XLIFF <context> that holds the unit's `Rating`, as JSON.
RATING_TYPE = "x-errata-rating"
# An XLIFF <alt-trans> that holds a further reference.
REFERENCE_TYPE = "x-errata-reference"
