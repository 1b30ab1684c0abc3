"""What an import refuses, so that no file can exhaust the memory or the disk."""

MAX_FILE_BYTES = 32 * 2**30  # as uploaded, and again once decompressed
MAX_LOADED_BYTES = 64 * 2**20  # PO and JSON arrays, which are parsed whole
MAX_WORKBOOK_BYTES = 256 * 2**20  # unzipped
MAX_ROW_GROUP_BYTES = 2 * 2**30  # Parquet
MAX_MQM_ROWS = 2_000_000  # which are held until the last, since any may add to the first
MAX_SHEET_CELLS = 20_000_000  # rows times columns, empty cells too

# Text shrinks about 4 times, and the most repetitive XML about 100 times.
MAX_EXPANSION = 250
EXPANSION_ALLOWANCE_BYTES = 4 * 2**20  # anything may expand to this

MAX_SEGMENT_CHARACTERS = 10_000  # a longer segment is skipped
MAX_LINE_CHARACTERS = 4_000_000  # a longer line or XML unit fails the import
MAX_XML_DEPTH = 100
