"""The form for a new severity map."""

from django import forms

from jobs.models import SeverityMap
from jobs.models.severity_map import NAME_ERRORS


class SeverityMapForm(forms.ModelForm):
    class Meta:
        model = SeverityMap
        fields = ["name", "correct", "minor", "major", "critical"]
        error_messages = {"name": NAME_ERRORS}
