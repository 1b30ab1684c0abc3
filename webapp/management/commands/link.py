"""The `errata link` command."""

from django.core.management import BaseCommand, CommandParser

from webapp.accounts import find_user, migrate, sign_in_path
from webapp.management.server_url import running_server_url


class Command(BaseCommand):
    help = "Print a link that signs a user in. It works only once."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", help="Default: the first admin")
        parser.add_argument(
            "--url", help="the server's address. Default: that of the running server"
        )

    def handle(self, *args: object, user: str | None, url: str | None, **options: object) -> None:
        migrate()
        self.stdout.write((url or running_server_url()).rstrip("/") + sign_in_path(find_user(user)))
