"""The events that a run emits, and the results that it writes."""
