#!/usr/bin/env python
"""Django's command line, which is the same as the `errata` command."""

from webapp.cli import main

if __name__ == "__main__":
    main()
