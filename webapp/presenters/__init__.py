"""Turns stored data into tables, HTML and files."""
