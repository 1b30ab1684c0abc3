"""What the correction editor sends."""

from django import forms

from mtcore.core.user_input import load_json


class CorrectionForm(forms.Form):
    version = forms.CharField(required=False)  # of the saved correction, when the editor opened
    overwrite = forms.CharField(required=False)  # a newer version, which the reviewer has seen
    spans = forms.CharField(required=False)  # as JSON
    edit = forms.CharField(required=False)

    def clean_spans(self) -> list[object] | None:
        try:
            spans = load_json(self.cleaned_data["spans"] or "null")
        except ValueError as error:
            raise forms.ValidationError(f"The marks cannot be read: {error}") from error
        if not isinstance(spans, list | None):
            raise forms.ValidationError("The marks must be a list.")
        return spans

    def known_version(self) -> str:
        return str(self.cleaned_data["overwrite" if "overwrite" in self.data else "version"])
