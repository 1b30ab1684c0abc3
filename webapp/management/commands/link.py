"""The `errata link` command."""

from django.core.management import BaseCommand, CommandParser

from webapp.accounts import find_user, migrate, sign_in_path


class Command(BaseCommand):
    help = "Print a link that signs a user in. It works only once."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", help="Default: the first admin")
        parser.add_argument("--url", default="http://127.0.0.1:8000", help="the server's address")

    def handle(self, *args: object, user: str | None, url: str, **options: object) -> None:
        migrate()
        self.stdout.write(url.rstrip("/") + sign_in_path(find_user(user)))
