"""Datasets: reading the files that users have, and storing, checking and splitting them."""
