"""Signs of life from long work that has no event to send, for whoever watches for a hang."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []


def heartbeat() -> None:
    for listener in listeners:
        listener()
