"""The pages and the API both take their fields from these."""

from typing import Any, ClassVar
from uuid import UUID

from django import forms
from django.contrib.auth.models import User
from pydantic import BaseModel, ValidationError

from jobs.models import Dataset
from jobs.services import datasets, uploads
from mtcore.core.errors import pydantic_error_message
from mtcore.core.languages import Direction, standardize_language
from mtcore.data.checks import FLAGS
from mtcore.data.import_options import ImportOptions, Preview
from mtcore.data.split import SplitOptions
from webapp.forms.pydantic_fields import list_options, make_field, nest_values


class _OptionsForm(forms.Form):
    options_class: ClassVar[type[BaseModel]]
    options: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in list_options(self.options_class):
            self.fields.setdefault(option.name, make_field(option))

    def clean(self) -> None:
        try:
            self.options = self.options_class(
                **nest_values(list_options(self.options_class), self.cleaned_data)
            )
        except ValidationError as error:
            for problem in error.errors():
                self.add_error(str(problem["loc"][0]), pydantic_error_message(problem))


class SplitForm(_OptionsForm):
    options_class = SplitOptions


class CleanForm(forms.Form):
    drop = forms.MultipleChoiceField(
        choices=[(flag, flag) for flag in FLAGS],
        required=False,
        help_text="The kinds of row to leave out. By default, all.",
    )


class _Language(forms.CharField):
    def to_python(self, value: object) -> str:
        try:
            code = super().to_python(value)
            return standardize_language(code) if code else ""
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class _Files(forms.FileField):
    class widget(forms.FileInput):
        allow_multiple_selected = True

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return [forms.FileField.clean(self, file) for file in data or ()]


class AnyNamesField(forms.MultipleChoiceField):
    """Any names: only the file or the runs know which there are."""

    def valid_value(self, value: object) -> bool:
        return True


class UploadForm(_OptionsForm):
    options_class = ImportOptions

    file = forms.FileField(
        required=False,
        help_text="TMX, XLIFF, PO, TSV, CSV, xlsx, JSON Lines, Parquet, "
        "WMT XML, MQM ratings or plain text; zipped or not.",
    )
    target_file = _Files(
        required=False,
        help_text="Only beside plain text: its translations, line for line. "
        "Several files are several references.",
    )
    source_lang = _Language(
        label="Source language", max_length=35, help_text="A code such as `en`."
    )
    target_lang = _Language(
        label="Target language", max_length=35, help_text="A code such as `de` or `pt-BR`."
    )
    name = forms.CharField(max_length=200, required=False, help_text="By default, the file's name.")
    sacrebleu = forms.CharField(
        label="sacreBLEU test set",
        max_length=100,
        required=False,
        help_text="In place of a file, a name such as `wmt21`.",
    )
    target_columns = AnyNamesField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=ImportOptions.model_fields["target_columns"].description or "",
    )
    staged = forms.UUIDField(required=False, widget=forms.HiddenInput)  # a file already sent

    upload: UUID | None = None
    _asked: list[str] = []

    def clean(self) -> None:
        super().clean()
        given = self.cleaned_data
        if given.get("file") and given.get("sacrebleu"):
            self.add_error("sacrebleu", "Give a file or a test set's name, not both.")
        elif (
            not any(given.get(name) for name in ("file", "staged", "sacrebleu"))
            and "file" not in self.errors
        ):
            self.add_error("file", "Choose a file.")

    def save_files(self) -> None:
        """So that a form with a mistake in it can be sent again without them."""
        given = self.cleaned_data
        self.upload = self.upload or given.get("staged")
        if file := given.pop("file", None):
            if self.upload:
                uploads.discard(self.upload)
            self.upload = uploads.save_upload([file, *given.get("target_file", ())])

    def save(self, owner: User) -> Dataset:
        """Raises InputError for a file that cannot be imported."""
        self.save_files()
        given = self.cleaned_data
        direction = Direction(given["source_lang"], given["target_lang"])
        if given["sacrebleu"] or not self.upload:
            return datasets.import_sacrebleu(owner, given["name"], direction, given["sacrebleu"])
        return datasets.import_upload(owner, given["name"], direction, self.upload, self.options)

    def ask_for_columns(self, preview: Preview) -> None:
        """Turn the column fields into choices among the file's own."""
        columns = [(name, name) for name in preview.columns]
        self.fields["source_column"].widget = forms.Select(choices=[("", "Choose…"), *columns])
        self.fields["target_columns"].choices = columns  # type: ignore[attr-defined]
        self.fields["source_column"].help_text = ""
        self._asked = ["source_column", "target_columns", "header"]
        if preview.sheets:
            self.fields["sheet"].widget = forms.Select(
                choices=[(name, name) for name in preview.sheets]
            )
            self._asked = ["sheet"]

    def asked_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._asked]

    def advanced_fields(self) -> list[forms.BoundField]:
        names = [option.name for option in list_options(self.options_class)]
        if chosen := self.is_bound and self.cleaned_data.get("target_columns"):
            if "target_columns" not in self._asked:
                self.fields["target_columns"].choices = [(name, name) for name in chosen]  # type: ignore[attr-defined]
        else:
            names.remove("target_columns")  # there is nothing to choose from before a preview
        return [self[name] for name in [*names, "sacrebleu"] if name not in self._asked]
