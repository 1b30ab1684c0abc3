"""Trains and evaluates an annotator: a model that marks the errors in a translation."""
