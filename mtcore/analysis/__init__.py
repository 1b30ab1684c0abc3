"""Compares systems: significance tests, error rates, glossary checks and human evaluation."""
