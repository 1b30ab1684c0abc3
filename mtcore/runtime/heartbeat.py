"""Heartbeats tell the watchdog that long work is progressing, although it sends no events."""

from collections.abc import Callable

listeners: list[Callable[[], None]] = []


def heartbeat() -> None:
    for listener in listeners:
        listener()
