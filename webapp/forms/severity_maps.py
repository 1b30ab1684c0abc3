"""The form for a new severity map."""

from django import forms

from jobs.models import SeverityMap


class SeverityMapForm(forms.ModelForm):
    class Meta:
        model = SeverityMap
        fields = ["name", "correct", "minor", "major", "critical"]
