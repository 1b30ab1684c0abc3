"""The broker, the queue order and the event log."""
