"""Finds users, creates the first admin, and makes sign-in links and API tokens."""

from typing import cast

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core.management import CommandError, call_command
from django.db import transaction
from django.http import HttpRequest
from filelock import FileLock
from knox.models import AuthToken

from jobs.models import TokenName


def migrate() -> None:
    with FileLock(settings.ERRATA_HOME / "migrate.lock"):
        call_command("migrate", verbosity=0, skip_checks=True)


def find_user(name: str | None = None) -> User:
    """Without a name, return the first admin, and create one with no password if none exists."""
    active_users = User.objects.filter(is_active=True).order_by("pk")
    if name is None:
        if admin := active_users.filter(is_superuser=True).first():
            return admin
        admin_count = User.objects.filter(username__startswith="admin").count()
        return User.objects.create_superuser(f"admin{admin_count + 1}" if admin_count else "admin")
    if user := active_users.filter(username=name).first():
        return user
    raise CommandError(f"there is no active user named {name!r}")


def set_admin(user: User, is_admin: bool) -> None:
    user.is_superuser = user.is_staff = is_admin


@transaction.atomic
def create_token(user: User, name: str) -> str:
    """Only the token's hash is stored, so the caller must show the result."""
    stored_token, token = AuthToken.objects.create(user)
    if name:
        TokenName.objects.create(token=stored_token, text=name)
    return str(token)


def signed_in_user(request: HttpRequest) -> User:
    """The cast is safe, because pages and the API refuse anonymous requests before a view runs."""
    return cast(User, request.user)


def sign_in_path(user: User) -> str:
    """The link works only once, because its token depends on the time of the last sign-in."""
    return f"/sign-in/{user.pk}/{default_token_generator.make_token(user)}/"
