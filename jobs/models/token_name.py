"""The name that a user gave to an API token."""

from django.db import models
from knox.models import AuthToken

MAX_TOKEN_NAME_LENGTH = 100


class TokenName(models.Model):
    """Knox's own table has no column for a name. Tokens of format 1 have no row here."""

    token = models.OneToOneField(AuthToken, models.CASCADE, primary_key=True, related_name="name")
    text = models.CharField(max_length=MAX_TOKEN_NAME_LENGTH)

    def __str__(self) -> str:
        return self.text
