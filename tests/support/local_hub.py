"""A local server that answers as the Hugging Face hub does, for the real hub library to call."""

import hashlib
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import huggingface_hub
from huggingface_hub.utils import _http

REVISION = "c" * 40
_ROUTE = re.compile(
    r"(?:/api/models)?/(?P<name>[^/]+/[^/]+)(?P<check>/auth-check)?(?:/resolve/\w+/(?P<file>.+))?"
)


class LocalHub:
    def __init__(self, monkeypatch, cache):
        self.tokens_received = []
        self.revoked_tokens = []
        self._monkeypatch = monkeypatch
        self._models = {}
        self._failure_status = None
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self._closed_port = socket.socket()  # bound, so that nothing else can listen on it
        self._closed_port.bind(("127.0.0.1", 0))
        self._use_port(self._server.server_port)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        # The library retries as usual, but does not wait between its tries.
        monkeypatch.setattr(
            _http, "time", SimpleNamespace(**vars(time) | {"sleep": lambda _: None})
        )

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._closed_port.close()

    def add(self, name, files, access="public", readers=()):
        """`readers` are the tokens that may read a gated or private model."""
        self._models[name] = SimpleNamespace(files=files, access=access, readers=readers)

    def fail(self, failure):
        """From now on, answer with this HTTP status, or be "unreachable"."""
        if failure == "unreachable":
            self._use_port(self._closed_port.getsockname()[1])
        else:
            self._failure_status = failure

    def answer(self, path, token):
        """The status, the headers and the body."""
        self.tokens_received.append(token)
        if self._failure_status:
            return self._failure_status, {}, b""
        if token and token in self.revoked_tokens:
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, b""
        route = _ROUTE.fullmatch(path)
        model = route and self._models.get(route["name"])
        may_read = model and (model.access == "public" or token in model.readers)
        if not model or (model.access == "private" and not may_read):
            # The hub does not tell a visitor with no token whether a model exists.
            return (404, {"X-Error-Code": "RepoNotFound"}, b"") if token else (401, {}, b"")
        if not (route["check"] or route["file"]):
            files = [{"rfilename": name, "size": len(data)} for name, data in model.files.items()]
            gated = model.access == "gated" and "auto"
            info = {"id": route["name"], "sha": REVISION, "gated": gated, "siblings": files}
            return 200, {}, json.dumps(info).encode()
        if not may_read:
            return 403 if token else 401, {"X-Error-Code": "GatedRepo"}, b""
        content = model.files[route["file"]] if route["file"] else b""
        return 200, {"ETag": hashlib.sha1(content).hexdigest(), "X-Repo-Commit": REVISION}, content

    def _use_port(self, port):
        endpoint = f"http://127.0.0.1:{port}"
        constants = huggingface_hub.constants
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        self._monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
        self._monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        self._monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        status, headers, body = self.server.hub.answer(urlsplit(self.path).path, token)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
