"""Streams a run's events from the database. Redis only announces that there are new ones."""

import asyncio
import json
from contextlib import suppress
from random import uniform
from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, QueryDict
from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from jobs.models import Event, Run
from jobs.scheduling.event_log import channel_group_name

_POLL_SECONDS = 5  # in case a notification is lost
# Access is checked again after a random time in this range, so that viewers do not query together.
_ACCESS_CHECK_SECONDS = 4, 8
_EVENTS_PER_QUERY = 500
_CLOSE_FORBIDDEN = 4403
_CLOSE_INTERNAL_ERROR = 1011

_pending_queries: dict[tuple[int, int], asyncio.Future[list[tuple[int, str]]]] = {}


async def _next_frames(run_id: int, after: int) -> list[tuple[int, str]]:
    """The `seq` and JSON of the next events. Viewers at the same `seq` share one query."""
    key = run_id, after
    if key not in _pending_queries:
        _pending_queries[key] = asyncio.ensure_future(_query_frames(*key))
        _pending_queries[key].add_done_callback(lambda _: _pending_queries.pop(key))
    return await asyncio.shield(_pending_queries[key])


@database_sync_to_async
def _query_frames(run_id: int, after: int) -> list[tuple[int, str]]:
    events = Event.objects.filter(run_id=run_id, seq__gt=after)[:_EVENTS_PER_QUERY]
    return [(event.seq, json.dumps(event.as_json())) for event in events]


class RunConsumer(AsyncWebsocketConsumer):
    _sender: asyncio.Task[None] | None = None
    _announced_seq = 0  # the `seq` of the latest notification

    async def connect(self) -> None:
        self._run_id = self.scope["url_route"]["kwargs"]["pk"]
        after = QueryDict(self.scope["query_string"]).get("after", "0")
        if not (after.isdecimal() and len(after) < 19 and await self._has_access()):
            await self.close()
            return
        self._has_new_events = asyncio.Event()
        await self.channel_layer.group_add(channel_group_name(self._run_id), self.channel_name)
        await self.accept()
        self._sender = asyncio.create_task(self._send_events(int(after)))

    async def disconnect(self, code: int) -> None:
        if self._sender:
            self._sender.cancel()
            await self.channel_layer.group_discard(
                channel_group_name(self._run_id), self.channel_name
            )

    async def receive(self, *args: object, **kwargs: object) -> None:
        """Ignore messages from the viewer."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        # The default switches to the database thread for each message, which is slow with many
        # viewers.
        if message["type"] == "logged":
            self._announced_seq = message["seq"]
            self._has_new_events.set()
        else:
            await super().dispatch(message)

    async def _send_events(self, after: int) -> None:
        clock = asyncio.get_running_loop().time
        next_access_check = clock() + uniform(*_ACCESS_CHECK_SECONDS)
        try:
            while True:
                self._has_new_events.clear()
                announced_seq = self._announced_seq
                self._announced_seq = 0
                frames = await _next_frames(self._run_id, after)
                for seq, frame in frames:
                    await self.send(frame)
                    after = seq
                # A shared query may have begun before the notification.
                if len(frames) < _EVENTS_PER_QUERY and after >= announced_seq:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(
                            self._has_new_events.wait(),
                            min(_POLL_SECONDS, next_access_check - clock()),
                        )
                if clock() >= next_access_check:
                    if not await self._has_access():
                        await self.close(_CLOSE_FORBIDDEN)
                        return
                    next_access_check = clock() + uniform(*_ACCESS_CHECK_SECONDS)
        except Exception:  # the viewer disconnected, or the database is down; viewers reconnect
            with suppress(RuntimeError, OSError):
                await self.close(_CLOSE_INTERNAL_ERROR)

    @database_sync_to_async
    def _has_access(self) -> bool:
        return _is_signed_in(self.scope) and Run.objects.filter(pk=self._run_id).exists()


class NotFoundConsumer(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()


def _is_signed_in(scope: dict[str, Any]) -> bool:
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
