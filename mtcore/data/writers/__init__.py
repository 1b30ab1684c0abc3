"""Writes a corpus in the formats that other tools read. Each writer yields the file in pieces."""
