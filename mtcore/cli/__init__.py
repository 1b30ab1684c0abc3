"""The command line, `python -m mtcore`."""
