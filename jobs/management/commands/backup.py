"""The `errata backup` command."""

from pathlib import Path

from django.core.management import BaseCommand, CommandParser

from jobs.services.backups import back_up


class Command(BaseCommand):
    help = (
        "Copy the database, datasets, runs and models to a new folder. The server may be running."
    )
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path)

    def handle(self, *args: object, folder: Path, **options: object) -> None:
        back_up(folder)
        self.stdout.write(f"Backed up to {folder}.")
