"""The `errata restore` command."""

from pathlib import Path

from django.core.management import BaseCommand, CommandParser

from jobs.services.backups import restore


class Command(BaseCommand):
    help = "Restore a backup into a new ERRATA_HOME and an empty database."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path)

    def handle(self, *args: object, folder: Path, **options: object) -> None:
        restore(folder)
        self.stdout.write(f"Restored {folder}. Run `errata serve` to start the server.")
