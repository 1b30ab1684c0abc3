"""Limits on imported files, so that no file can exhaust the memory or the disk."""

MAX_FILE_BYTES = 32 * 2**30  # Applies before and after decompression.
MAX_ARCHIVE_FILES = 2000
MAX_LOADED_BYTES = 64 * 2**20  # For PO, MO and JSON arrays, which are parsed in memory.
MAX_WORKBOOK_BYTES = 256 * 2**20  # After decompression.
MAX_ROW_GROUP_BYTES = 2 * 2**30  # For Parquet.
MAX_MQM_ROWS = 2_000_000  # All rows stay in memory, because any row may add to an earlier one.
MAX_SHEET_CELLS = 20_000_000  # Rows times columns, including empty cells.

# Text compresses by a factor of about 4, and the most repetitive XML by about 100.
MAX_EXPANSION = 250
EXPANSION_ALLOWANCE_BYTES = 4 * 2**20  # Any file may expand to this size.

MAX_SEGMENT_CHARACTERS = 10_000  # A longer segment is skipped.
MAX_LINE_CHARACTERS = 4_000_000  # A longer line or XML unit makes the import fail.
MAX_XML_DEPTH = 100
