"""Serves the app on a socket that `errata serve` has opened."""

import socket
import sys

import uvicorn

if __name__ == "__main__":
    config = uvicorn.Config(
        "webapp.asgi:application",
        lifespan="off",
        log_level="warning",  # an access log would contain sign-in links
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
