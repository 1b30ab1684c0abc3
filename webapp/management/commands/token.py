"""The `errata token` command."""

from django.core.management import BaseCommand, CommandError, CommandParser

from webapp.accounts import create_token, find_user, migrate
from webapp.forms.accounts import TokenForm


class Command(BaseCommand):
    help = "Print a new API token."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user", nargs="?", help="Default: the first admin")
        parser.add_argument(
            "--name", default="errata token", help="the name that the account page shows"
        )

    def handle(self, *args: object, user: str | None, name: str, **options: object) -> None:
        form = TokenForm({"name": name})
        if not form.is_valid():
            raise CommandError(f"--name: {form.errors['name'][0]}")
        migrate()
        self.stdout.write(create_token(find_user(user), form.cleaned_data["name"]))
