"""A run's events, live. They always come from the database; Redis only says when to look."""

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

_POLL_SECONDS = 5  # in case a notice is lost
_RECHECK_SECONDS = 4, 8  # how soon revoked access ends; spread, or all viewers would ask at once
_PAGE = 500
_FORBIDDEN = 4403

_reading: dict[tuple[int, int], asyncio.Future[list[tuple[int, str]]]] = {}


async def _frames(run_id: int, after: int) -> list[tuple[int, str]]:
    """The next events, as JSON after their `seq`. Viewers at the same place share one query."""
    key = run_id, after
    if key not in _reading:
        _reading[key] = asyncio.ensure_future(_read(*key))
        _reading[key].add_done_callback(lambda _: _reading.pop(key))
    return await asyncio.shield(_reading[key])


@database_sync_to_async
def _read(run_id: int, after: int) -> list[tuple[int, str]]:
    events = Event.objects.filter(run_id=run_id, seq__gt=after)[:_PAGE]
    return [(event.seq, json.dumps(event.as_json())) for event in events]


class RunConsumer(AsyncWebsocketConsumer):
    _pump: asyncio.Task[None] | None = None
    _announced = 0  # the `seq` of the latest notice

    async def connect(self) -> None:
        self._run_id = self.scope["url_route"]["kwargs"]["pk"]
        after = QueryDict(self.scope["query_string"]).get("after", "0")
        if not (after.isdecimal() and len(after) < 19 and await self._may_watch()):
            await self.close()
            return
        self._logged = asyncio.Event()
        await self.channel_layer.group_add(channel_group_name(self._run_id), self.channel_name)
        await self.accept()
        self._pump = asyncio.create_task(self._send_events(int(after)))

    async def disconnect(self, code: int) -> None:
        if self._pump:
            self._pump.cancel()
            await self.channel_layer.group_discard(
                channel_group_name(self._run_id), self.channel_name
            )

    async def receive(self, *args: object, **kwargs: Any) -> None:
        """Viewers have nothing to say."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would visit the database thread for each notice, which slows many viewers.
        if message["type"] == "logged":
            self._announced = message["seq"]
            self._logged.set()
        else:
            await super().dispatch(message)

    async def _send_events(self, after: int) -> None:
        clock = asyncio.get_running_loop().time
        due = clock() + uniform(*_RECHECK_SECONDS)
        try:
            while True:
                self._logged.clear()
                announced, self._announced = self._announced, 0
                frames = await _frames(self._run_id, after)
                for seq, frame in frames:
                    await self.send(frame)
                    after = seq
                # A shared query may have begun before the notice.
                if len(frames) < _PAGE and after >= announced:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(
                            self._logged.wait(), min(_POLL_SECONDS, due - clock())
                        )
                if clock() >= due:
                    if not await self._may_watch():
                        await self.close(_FORBIDDEN)
                        return
                    due = clock() + uniform(*_RECHECK_SECONDS)
        except Exception:  # the viewer left, or the database did; a viewer reconnects
            with suppress(RuntimeError, OSError):
                await self.close(1011)

    @database_sync_to_async
    def _may_watch(self) -> bool:
        return _is_signed_in(self.scope) and Run.objects.filter(pk=self._run_id).exists()


class NotFoundConsumer(AsyncWebsocketConsumer):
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
