"""Form fields for lists whose order matters: a checkbox for each choice, with the chosen first."""

from collections.abc import Mapping
from typing import Any

from django import forms


class OrderedCheckboxes(forms.CheckboxSelectMultiple):
    """With a `detail`, such as `weight`, each chosen item also has a text box of that name.

    An item of its value is a choice, or has the choice in `data` and the text under the `detail`.
    """

    template_name = "parts/ordered_choices.html"

    def __init__(self, detail: str = "", placeholder: str = "") -> None:
        super().__init__()
        self.detail = detail
        self.placeholder = placeholder

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Any]:
        items: list[Any] = []
        choices = list(super().value_from_datadict(data, files, name) or ())
        for index, choice in enumerate(choices):
            texts = data.getlist(f"{name}-{self.detail}-{choice}") if self.detail else []
            repeats = choices[:index].count(choice)
            text = texts[repeats].strip() if repeats < len(texts) else ""
            items.append({"data": choice, self.detail: text} if text else choice)
        return items

    def split(self, item: Any) -> tuple[Any, str]:
        """An item's choice, and the text of its detail."""
        if not isinstance(item, Mapping):
            return item, ""
        detail = item[self.detail]
        return item["data"], detail if isinstance(detail, str) else str(detail).removesuffix(".0")

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        chosen = [(str(choice), text) for choice, text in map(self.split, value or ())]
        labels = {str(choice): label for choice, label in self.choices}
        rows = [
            {"value": choice, "label": labels[choice], "chosen": True, "text": text}
            for choice, text in chosen
            if choice in labels
        ]
        chosen_values = dict(chosen)
        rows += [
            {"value": choice, "label": label}
            for choice, label in labels.items()
            if choice not in chosen_values
        ]
        attrs = self.build_attrs(self.attrs, attrs)
        state = {"id": attrs.get("id"), "is_invalid": "aria-invalid" in attrs}
        return {"name": name, "rows": rows, "widget": self} | state


class OrderedChoicesField(forms.TypedMultipleChoiceField):
    widget: Any = OrderedCheckboxes

    def clean(self, value: Any) -> list[Any]:
        items = list(map(self.widget.split, value or ()))
        choices = super().clean([choice for choice, _ in items])
        return [
            {"data": choice, self.widget.detail: self.clean_detail(text)} if text else choice
            for choice, (_, text) in zip(choices, items, strict=True)
        ]

    def clean_detail(self, text: str) -> object:
        return text


class WeightedDatasetsField(OrderedChoicesField):
    widget = OrderedCheckboxes("weight", placeholder="1")

    def clean_detail(self, text: str) -> object:
        number = forms.FloatField(error_messages={"invalid": "A weight is a number, such as 0.5."})
        return number.clean(text)


class NamedDatasetsField(OrderedChoicesField):
    widget = OrderedCheckboxes("name", placeholder="The dataset's name")
