"""A private Redis-compatible server, for when REDIS_URL names none."""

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


def start(socket: Path, say: Callable[[str], None]) -> subprocess.Popen[bytes]:
    """On a Unix socket that only this user can open. It has no need to store anything."""
    socket.parent.mkdir(mode=0o700, exist_ok=True)
    if socket.parent.stat().st_uid != os.getuid():
        raise CommandError(f"{socket.parent} belongs to another user")
    program = shutil.which("valkey-server") or shutil.which("redis-server") or _install(say)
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


def _install(say: Callable[[str], None]) -> Path:
    prefix = settings.ERRATA_HOME / "broker"
    program, complete = prefix / "bin" / "valkey-server", prefix / "complete"
    if complete.exists():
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

    say("Installing Valkey from conda-forge, once.")
    try:
        asyncio.run(install())
    except Exception as error:
        raise CommandError(
            f"Valkey could not be installed ({error}). Run `apt install redis-server` or "
            "`brew install valkey`, or set REDIS_URL."
        ) from error
    complete.touch()
    return program
