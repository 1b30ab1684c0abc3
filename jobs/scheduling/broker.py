"""Starts a private Redis-compatible server, which is used if REDIS_URL is not set."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import redis
from django.conf import settings
from django.core.management import CommandError

from mtcore.runtime import processes


def start(socket: Path, log: Callable[[str], None]) -> subprocess.Popen[bytes]:
    """Start the server on a Unix socket that only this user can open. It saves no data."""
    socket.parent.mkdir(mode=0o700, exist_ok=True)
    if socket.parent.stat().st_uid != os.getuid():
        raise CommandError(f"{socket.parent} belongs to another user")
    program = shutil.which("valkey-server") or shutil.which("redis-server") or _install_valkey(log)
    options = {
        "port": 0,
        "unixsocket": socket,
        "unixsocketperm": 700,
        "save": "",
        "dir": settings.ERRATA_HOME,
        "logfile": settings.ERRATA_HOME / "broker.log",
    }
    return processes.spawn(
        [program, *(part for name, value in options.items() for part in (f"--{name}", value))]
    )


def is_reachable() -> bool:
    try:
        with redis.Redis.from_url(
            settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2, retry=None
        ) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False


def _install_valkey(log: Callable[[str], None]) -> Path:
    prefix = settings.ERRATA_HOME / "broker"
    program = prefix / "bin" / "valkey-server"
    complete_marker = prefix / "complete"
    if complete_marker.exists():
        return program
    import rattler

    async def install() -> None:
        cache = prefix.with_name("broker-cache")
        records = await rattler.solve(
            ["conda-forge"],
            ["valkey-server"],
            gateway=rattler.Gateway(cache_dir=cache),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)
        shutil.rmtree(cache)

    log("Installing Valkey from conda-forge. This is needed only once.")
    try:
        asyncio.run(install())
    except Exception as error:
        raise CommandError(
            f"Valkey could not be installed ({error}). Run `apt install redis-server` or "
            "`brew install valkey`, or set REDIS_URL."
        ) from error
    complete_marker.touch()
    return program
