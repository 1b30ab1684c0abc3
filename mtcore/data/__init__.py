"""Imports users' files as datasets, and stores, checks and splits those datasets."""
