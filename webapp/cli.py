"""The `errata` command, which is Django's `manage.py`."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    execute_from_command_line(["errata", *sys.argv[1:]])


if __name__ == "__main__":
    main()
