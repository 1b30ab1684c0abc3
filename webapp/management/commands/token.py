"""The `errata token` command."""

from django.core.management import BaseCommand, CommandParser
from knox.models import AuthToken

from webapp.accounts import find_user, migrate


class Command(BaseCommand):
    help = "Print a new API token."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", help="Default: the first admin")

    def handle(self, *args: object, user: str | None, **options: object) -> None:
        migrate()
        _, token = AuthToken.objects.create(find_user(user))
        self.stdout.write(token)
