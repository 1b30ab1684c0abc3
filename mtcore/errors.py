"""Faults that the user can mend. They are shown as a message, with no traceback."""


class InputError(Exception):
    """Bad data, a bad model or a bad option. The message names the cause."""


class SpecError(InputError):
    """What is wrong with a spec, by option: `{"reward.metric": "..."}`."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in problems.items()))
        self.problems = problems


DISK_FULL = "the disk is full; make room, and resume the run"
