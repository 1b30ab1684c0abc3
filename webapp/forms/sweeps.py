"""The form that launches a sweep."""

from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.template.defaultfilters import pluralize

from jobs.models import Sweep
from jobs.services import sweeps
from mtcore.config.sweeps import SWEEP_PRESETS, Grid, grid_cells, spec_for_cell
from mtcore.core.errors import SpecError
from mtcore.core.options import as_text
from mtcore.core.user_input import load_json
from webapp.forms.pydantic_fields import parse_literal
from webapp.forms.runs import RunForm


class _GridField(forms.CharField):
    def to_python(self, value: object) -> Any:
        grid: Grid = {}
        for line in filter(str.strip, str(super().to_python(value)).splitlines()):
            name, colon, values = map(str.strip, line.partition(":"))
            if not (colon and values) or name in grid:
                raise forms.ValidationError(
                    f"“{line}” must have the form “option: values”, and must not repeat an option"
                )
            try:
                grid[name] = load_json(f"[{values}]")
            except ValueError:
                grid[name] = [
                    parse_literal(text.strip()) for text in values.split(",") if text.strip()
                ]
        return grid


class SweepForm(RunForm):
    noun = "sweep"
    presets = SWEEP_PRESETS
    default_preset = "beta"

    grid = _GridField(
        label="Vary",
        widget=forms.Textarea({"rows": 3}),
        help_text="Write one option on each line, as in `learning_rate: 1e-4, 3e-4`, "
        "`reward.level: token, sentence` or `seed: 0, 1, 2`. These values override the fields "
        "below.",
    )

    def api_request(self) -> dict[str, Any]:
        return super().api_request() | {"grid": self.cleaned_data.get("grid", {})}

    def describe_run_count(self) -> str:
        try:
            count = len(grid_cells(self.api_request()["grid"]))
        except SpecError as error:
            return error.problems["grid"]
        return f"this makes {count} run{pluralize(count)}"

    def create(self, owner: User) -> Sweep:
        values = self.cleaned_data
        return sweeps.launch(
            owner, values["name"], self.spec(), values["grid"], self._resolver(), **self.schedule()
        )

    def _preset_values(self) -> dict[str, Any]:
        if not (preset := SWEEP_PRESETS.get(self.run_draft.preset)):
            return {}
        lines = (
            f"{name}: {', '.join(map(as_text, values))}" for name, values in preset.grid.items()
        )
        return super()._preset_values() | {"grid": "\n".join(lines)}

    def _first_run_spec(self, values: dict[str, Any]) -> dict[str, Any]:
        cells = grid_cells(values["grid"]) if values.get("grid") else [{}]
        return spec_for_cell(self._nest(values), cells[0])
