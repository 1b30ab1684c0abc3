"""Forms that upload, clean and split datasets, shared by the pages and the API."""

from typing import Any, ClassVar
from uuid import UUID

from django import forms
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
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
        help_text="Rows with these flags are left out. Default: all flags.",
    )


class _LanguageField(forms.CharField):
    def to_python(self, value: object) -> str:
        try:
            code = super().to_python(value)
            return standardize_language(code) if code else ""
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class _MultipleFileField(forms.FileField):
    class widget(forms.FileInput):
        allow_multiple_selected = True

    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile]:
        return [forms.FileField.clean(self, file) for file in data or ()]


class AnyNamesField(forms.MultipleChoiceField):
    """Accepts any names, because the valid ones depend on the uploaded file or the chosen runs."""

    def valid_value(self, value: object) -> bool:
        return True


class UploadForm(_OptionsForm):
    options_class = ImportOptions

    file = forms.FileField(
        required=False,
        help_text="TMX, XLIFF, TBX, PO, TSV, CSV, xlsx, JSON, Parquet, "
        "WMT XML, MQM ratings or plain text. The file may be compressed.",
    )
    target_file = _MultipleFileField(
        required=False,
        help_text="If the file has only one language: its translation, line by line or by key. "
        "Choose several files to give several references.",
    )
    source_lang = _LanguageField(
        label="Source language", max_length=35, help_text="A code such as `en`."
    )
    target_lang = _LanguageField(
        label="Target language", max_length=35, help_text="A code such as `de` or `pt-BR`."
    )
    name = forms.CharField(max_length=200, required=False, help_text="Default: the file's name.")
    sacrebleu = forms.CharField(
        label="sacreBLEU test set",
        max_length=100,
        required=False,
        help_text="A name such as `wmt21`, to import instead of a file.",
    )
    target_columns = AnyNamesField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=ImportOptions.model_fields["target_columns"].description or "",
    )
    staged = forms.UUIDField(required=False, widget=forms.HiddenInput)  # an earlier upload

    upload: UUID | None = None
    _asked_names: list[str] = []

    def clean(self) -> None:
        super().clean()
        values = self.cleaned_data
        if values.get("file") and values.get("sacrebleu"):
            self.add_error("sacrebleu", "Give a file or a test set's name, not both.")
        elif (
            not any(values.get(name) for name in ("file", "staged", "sacrebleu"))
            and "file" not in self.errors
        ):
            self.add_error("file", "Choose a file.")

    def save_files(self) -> None:
        """Store the files, so that the user can fix a mistake without uploading them again."""
        values = self.cleaned_data
        self.upload = self.upload or values.get("staged")
        if file := values.pop("file", None):
            if self.upload:
                uploads.discard(self.upload)
            self.upload = uploads.save_upload([file, *values.get("target_file", ())])

    def save(self, owner: User) -> Dataset:
        """Raises InputError for a file that cannot be imported."""
        self.save_files()
        values = self.cleaned_data
        direction = Direction(values["source_lang"], values["target_lang"])
        if values["sacrebleu"] or not self.upload:
            return datasets.import_sacrebleu(owner, values["name"], direction, values["sacrebleu"])
        return datasets.import_upload(owner, values["name"], direction, self.upload, self.options)

    def ask_for_columns(self, preview: Preview) -> None:
        """Change the column fields into choices among the columns or sheets of the file."""
        columns = [(name, name) for name in preview.columns]
        self.fields["source_column"].widget = forms.Select(choices=[("", "Choose…"), *columns])
        self.fields["target_columns"].choices = columns  # type: ignore[attr-defined]
        self.fields["source_column"].help_text = ""
        self.fields["machine_column"].widget = forms.Select(choices=[("", "None"), *columns])
        self._asked_names = ["source_column", "target_columns", "machine_column"]
        if preview.row_numbers or preview.sheets:
            self._asked_names += ["header_row", "header"]
        if preview.sheets:
            self.fields["sheet"].widget = forms.Select(
                choices=[(name, name) for name in preview.sheets]
            )
            self._asked_names = ["sheet"]

    def asked_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._asked_names]

    def advanced_fields(self) -> list[forms.BoundField]:
        names = [option.name for option in list_options(self.options_class)]
        if target_columns := self.is_bound and self.cleaned_data.get("target_columns"):
            if "target_columns" not in self._asked_names:
                self.fields["target_columns"].choices = [(name, name) for name in target_columns]  # type: ignore[attr-defined]
        else:
            names.remove("target_columns")  # there is nothing to choose from before a preview
        return [self[name] for name in [*names, "sacrebleu"] if name not in self._asked_names]
