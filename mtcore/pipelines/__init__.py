"""Whole runs, from start to end. Start reading at `dispatch.py`."""
