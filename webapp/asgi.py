"""The ASGI application, which routes HTTP requests and WebSocket connections."""

import os
from typing import Any

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
django_application = get_asgi_application()

# These imports work only after Django has been set up.
from channels.routing import ProtocolTypeRouter, URLRouter  # noqa: E402
from channels.sessions import CookieMiddleware  # noqa: E402
from django.urls import get_resolver, path, re_path  # noqa: E402

from mtcore.data.limits import MAX_FILE_BYTES  # noqa: E402
from webapp.consumers import NotFoundConsumer, RunConsumer  # noqa: E402
from webapp.disconnects import watch_for_disconnect  # noqa: E402

get_resolver().url_patterns  # noqa: B018 - import the views now, and not during the first request


async def limit_body_size(scope: Any, receive: Any, send: Any) -> None:
    """Refuse a body that is too large. Django would write all of it to disk before any check."""
    if int(dict(scope["headers"]).get(b"content-length", 0)) <= MAX_FILE_BYTES:
        scope, receive = watch_for_disconnect(scope, receive)
        return await django_application(scope, receive, send)
    body = f'{{"detail": "an upload must not be larger than {MAX_FILE_BYTES >> 30} GiB"}}'.encode()
    await send(
        {
            "type": "http.response.start",
            "status": 413,
            "headers": [(b"content-type", b"application/json")],
        }
    )
    return await send({"type": "http.response.body", "body": body})


websocket_routes = [
    path("ws/runs/<int:pk>/", RunConsumer.as_asgi()),
    re_path("", NotFoundConsumer.as_asgi()),
]
application = ProtocolTypeRouter(
    {"http": limit_body_size, "websocket": CookieMiddleware(URLRouter(websocket_routes))}
)
