"""The `errata` command, which is Django's `manage.py` with `errata setup` added."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    if sys.argv[1:2] == ["setup"]:
        # Django is not loaded, because its settings would write a secret key into a Docker image.
        from mtcore.cli.main import main as mtcore_main

        sys.exit(mtcore_main(sys.argv[1:]))
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    execute_from_command_line(["errata", *sys.argv[1:]])


if __name__ == "__main__":
    main()
