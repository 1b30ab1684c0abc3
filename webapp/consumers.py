"""A run's events, live. They always come from the database; Redis only says when to look."""

import asyncio
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer, AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, QueryDict
from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from jobs.event_log import group_of
from jobs.models import Event, Run

_POLL_SECONDS = 5  # in case a notice is lost; also how soon revoked access ends
_PAGE = 500
_FORBIDDEN = 4403


class RunConsumer(AsyncJsonWebsocketConsumer):
    _pump: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        self._run_id = self.scope["url_route"]["kwargs"]["pk"]
        after = QueryDict(self.scope["query_string"]).get("after", "0")
        if not (after.isdecimal() and len(after) < 19 and await self._may_watch()):
            await self.close()
            return
        self._logged = asyncio.Event()
        await self.channel_layer.group_add(group_of(self._run_id), self.channel_name)
        await self.accept()
        self._pump = asyncio.create_task(self._send_events(int(after)))

    async def disconnect(self, code: int) -> None:
        if self._pump:
            self._pump.cancel()
            await self.channel_layer.group_discard(group_of(self._run_id), self.channel_name)

    async def receive(self, *args: Any, **kwargs: Any) -> None:
        """Viewers have nothing to say."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would visit the database thread for each notice, which slows many viewers.
        if message["type"] == "logged":
            self._logged.set()
        else:
            await super().dispatch(message)

    async def _send_events(self, after: int) -> None:
        clock = asyncio.get_running_loop().time
        checked = clock()
        try:
            while True:
                self._logged.clear()
                events = await self._events(after)
                for event in events:
                    await self.send_json(event)
                    after = event["seq"]
                if len(events) < _PAGE:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._logged.wait(), _POLL_SECONDS)
                if clock() - checked >= _POLL_SECONDS:
                    if not await self._may_watch():
                        await self.close(_FORBIDDEN)
                        return
                    checked = clock()
        except Exception:  # the viewer left, or the database did; a viewer reconnects
            with suppress(RuntimeError, OSError):
                await self.close(1011)

    @database_sync_to_async
    def _events(self, after: int) -> list[dict[str, Any]]:
        return [
            event.as_json()
            for event in Event.objects.filter(run_id=self._run_id, seq__gt=after)[:_PAGE]
        ]

    @database_sync_to_async
    def _may_watch(self) -> bool:
        return _is_signed_in(self.scope) and Run.objects.filter(pk=self._run_id).exists()


class NoSuchSocket(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()


def _is_signed_in(scope: Any) -> bool:
    headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
    request = HttpRequest()
    if "authorization" in headers:
        request.META["HTTP_AUTHORIZATION"] = headers["authorization"]
        try:
            return TokenAuthentication().authenticate(request) is not None
        except (AuthenticationFailed, UnicodeError):
            return False
    # A browser sends its cookies for any page that opens a socket, even one on another port.
    if urlsplit(headers.get("origin", "")).netloc != headers.get("host"):
        return False
    request.session = SessionStore(scope["cookies"].get(settings.SESSION_COOKIE_NAME))
    return get_user(request).is_authenticated
