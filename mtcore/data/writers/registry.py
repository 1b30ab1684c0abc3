"""Lists the formats in which a corpus can be downloaded."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mtcore.data.corpus import Corpus
from mtcore.data.writers import jsonl, tmx, tsv, xliff, xlsx


class OutputFormat(NamedTuple):
    title: str
    suffix: str
    write: Callable[[Corpus], Iterator[bytes]]
    """If the format cannot hold the corpus, the call itself raises InputError."""


OUTPUT_FORMATS = {
    "tmx": OutputFormat("TMX", ".tmx", tmx.write),
    "xliff": OutputFormat("XLIFF", ".xlf", xliff.write),
    "tsv": OutputFormat("TSV", ".tsv", tsv.write),
    "xlsx": OutputFormat("XLSX", ".xlsx", xlsx.write),
    "jsonl": OutputFormat("JSON Lines", ".jsonl", jsonl.write),
}
