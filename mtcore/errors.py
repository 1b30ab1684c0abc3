"""Faults that the user can mend. They are shown as a message, with no traceback."""


class InputError(Exception):
    """Bad data, a bad model or a bad option. The message names the cause."""


class SpecError(InputError):
    """An InputError that belongs to one option of a spec, such as `reward.metric`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        self.message = message
