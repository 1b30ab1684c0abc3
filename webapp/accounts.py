"""The first admin, and ways in for someone who has a shell on the server."""

from typing import cast

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core.management import CommandError, call_command
from django.http import HttpRequest
from filelock import FileLock


def migrate() -> None:
    with FileLock(settings.ERRATA_HOME / "migrate.lock"):
        call_command("migrate", verbosity=0, skip_checks=True)


def find_user(name: str | None = None) -> User:
    """By default the first admin, who is created, with no password, if there is none."""
    active = User.objects.filter(is_active=True).order_by("pk")
    if name is None:
        if admin := active.filter(is_superuser=True).first():
            return admin
        taken = User.objects.filter(username__startswith="admin").count()
        return User.objects.create_superuser(f"admin{taken + 1}" if taken else "admin")
    if user := active.filter(username=name).first():
        return user
    raise CommandError(f"there is no active user named {name!r}")


def signed_in_user(request: HttpRequest) -> User:
    """Pages and the API both refuse anonymous requests before a view is called."""
    return cast(User, request.user)


def sign_in_path(user: User) -> str:
    """It works once: the token depends on the time of the user's last sign-in."""
    return f"/sign-in/{user.pk}/{default_token_generator.make_token(user)}/"
