"""The form field for `more_train`: a checkbox and a weight for each dataset."""

from collections.abc import Mapping
from typing import Any

from django import forms


class WeightedDatasetsWidget(forms.CheckboxSelectMultiple):
    """Its value has the option's own form: each item is an id, or has `data` and `weight`."""

    template_name = "parts/weighted_datasets.html"

    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> list[Any]:
        weights = {
            pk: data.get(f"{name}-weight-{pk}", "").strip()
            for pk in super().value_from_datadict(data, files, name) or ()
        }
        return [{"data": pk, "weight": weight} if weight else pk for pk, weight in weights.items()]

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        weights = {str(pk): weight for pk, weight in map(_id_and_weight, value or ())}
        labels = {str(pk): label for pk, label in self.choices}
        # The chosen datasets come first, in their own order, because it affects a seeded run.
        rows = [
            {"id": pk, "label": labels[pk], "chosen": pk in weights, "weight": weights.get(pk, "")}
            for pk in weights | labels
            if pk in labels
        ]
        return {"name": name, "rows": rows, "attrs": self.build_attrs(self.attrs, attrs)}


class WeightedDatasetsField(forms.TypedMultipleChoiceField):
    widget = WeightedDatasetsWidget

    def clean(self, value: Any) -> list[Any]:
        items = list(map(_id_and_weight, value or ()))
        ids = super().clean([pk for pk, _ in items])
        number = forms.FloatField(error_messages={"invalid": "A weight is a number, such as 0.5."})
        return [
            {"data": pk, "weight": number.clean(weight)} if weight else pk
            for pk, (_, weight) in zip(ids, items, strict=True)
        ]


def _id_and_weight(item: Any) -> tuple[Any, str]:
    if not isinstance(item, dict):
        return item, ""
    return item["data"], str(item["weight"]).removesuffix(".0")
