"""Forms that upload, clean, split and merge datasets, shared by the pages and the API."""

from typing import Any, ClassVar
from uuid import UUID

from django import forms
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from pydantic import BaseModel, ValidationError

from jobs.models import Dataset
from jobs.models.base import MAX_ID
from jobs.services import datasets, uploads
from mtcore.core.languages import Direction, standardize_language
from mtcore.core.validation import pydantic_error_message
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


class _DatasetListField(forms.ModelMultipleChoiceField):
    """Unlike its base class, it keeps the order in which the ids were given."""

    def clean(self, value: Any) -> Any:
        ids = list(map(str, value)) if isinstance(value, list) else []
        if not ids or not all(pk.isdecimal() and len(pk) < len(str(MAX_ID)) for pk in ids):
            raise forms.ValidationError("Choose two or more datasets to merge.")
        found = Dataset.objects.in_bulk(map(int, ids))
        if missing := [pk for pk in ids if int(pk) not in found]:
            raise forms.ValidationError(f"There is no dataset {missing[0]}.")
        return [found[int(pk)] for pk in ids]


class MergeForm(forms.Form):
    datasets = _DatasetListField(
        Dataset.objects.none(), help_text="The ids of the datasets, in the order of their rows."
    )
    name = forms.CharField(max_length=200, required=False, help_text="Default: their names.")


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

    file = _MultipleFileField(
        required=False,
        help_text="TMX, XLIFF, TBX, PO, TSV, CSV, xlsx, JSON, Parquet, "
        "WMT XML, MQM ratings or plain text. Up to 100 files, or a zip of more, make one dataset.",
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
        if (values.get("file") or values.get("target_file")) and values.get("sacrebleu"):
            self.add_error("sacrebleu", "Give a file or a test set's name, not both.")
        elif not (values.get("file") or values.get("sacrebleu") or "file" in self.errors):
            if not values.get("staged"):
                self.add_error("file", "Choose a file.")
            elif not uploads.list_main_files(values["staged"]):
                self.add_error("file", "Choose a file. The server has none from before.")

    def save_files(self) -> None:
        """Store the files, so that the user can fix a mistake without uploading them again."""
        values = self.cleaned_data
        self.upload = self.upload or values.get("staged")
        files, target_files = values.pop("file", []), values.pop("target_file", [])
        if files or target_files:
            self.upload = uploads.save_upload(files, target_files, earlier=self.upload)

    def discard_files(self) -> None:
        if upload := self.upload or self.cleaned_data.get("staged"):
            uploads.discard(upload)

    def stored_names(self) -> dict[str, list[str]]:
        """The names of the files that are kept for the next attempt, by their field's label."""
        if not self.upload:
            return {}
        stored = {
            self["file"].label: uploads.list_main_files(self.upload),
            self["target_file"].label: uploads.list_target_files(self.upload),
        }
        return {
            str(label): [file.name for file in files] for label, files in stored.items() if files
        }

    def save(self, owner: User) -> Dataset:
        """Raises InputError for a file that cannot be imported."""
        self.save_files()
        values = self.cleaned_data
        direction = Direction(values["source_lang"], values["target_lang"])
        if values["sacrebleu"] or not self.upload:
            self.discard_files()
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
            sheets = [(name, name) for name in preview.sheets]
            self.fields["sheet"].widget = forms.Select(choices=[("", "All sheets"), *sheets])
            self._asked_names.append("sheet")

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
