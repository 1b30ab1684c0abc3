"""Tells a view that its client has gone. Django itself cannot interrupt a synchronous view."""

from collections.abc import Awaitable, Callable
from threading import Event
from typing import Any

from django.http import HttpRequest

_SCOPE_KEY = "errata.disconnected"

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]


def watch_for_disconnect(scope: Message, receive: Receive) -> tuple[Message, Receive]:
    """The ASGI scope and `receive` to give to Django, which keeps listening while a view runs."""
    disconnected = Event()

    async def receive_and_watch() -> Message:
        message = await receive()
        if message["type"] == "http.disconnect":
            disconnected.set()
        return message

    return scope | {_SCOPE_KEY: disconnected}, receive_and_watch


def disconnect_event(request: HttpRequest) -> Event:
    """An event that is set when the client closes its connection."""
    return getattr(request, "scope", {}).get(_SCOPE_KEY) or Event()
