"""A form that a user has submitted."""

from django.db import models


class Submission(models.Model):
    """Kept so that the same submission is not carried out twice."""

    key = models.CharField(max_length=64, primary_key=True)  # a hash of the form and its values
    result_url = models.TextField(blank=True)  # empty while the request is in progress
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return self.key
