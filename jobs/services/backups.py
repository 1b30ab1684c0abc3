"""Copying all that a server has stored, while it runs, and putting it back."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection

from jobs.models import Run, Worker

_KEPT = ("datasets", "runs", "models", "uploads", "secret_key")  # the cache can be made again
_MANIFEST = "backup.json"
_DATABASE = "database"


def back_up(target: Path) -> None:
    if target.exists() and any(target.iterdir()):
        raise CommandError(f"{target} is not empty")
    if any(target.resolve().is_relative_to(settings.ERRATA_HOME / name) for name in _KEPT):
        raise CommandError(f"{target} is inside what is to be backed up")
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o700)
    # Before and after, so that a file which is deleted or made meanwhile is there too.
    _copy(settings.ERRATA_HOME, target)
    if connection.vendor == "sqlite":
        _copy_sqlite(connection.settings_dict["NAME"], target / _DATABASE)
    else:
        _postgres("pg_dump", "--format=custom", "--file", target / _DATABASE)
    _copy(settings.ERRATA_HOME, target)
    manifest = {"vendor": connection.vendor, "home": str(settings.ERRATA_HOME)}
    (target / _MANIFEST).write_text(json.dumps(manifest))


def restore(source: Path) -> None:
    if not (source / _MANIFEST).exists():
        raise CommandError(f"{source} is not a complete backup")
    manifest = json.loads((source / _MANIFEST).read_bytes())
    if manifest["vendor"] != connection.vendor:
        raise CommandError(f"this is a backup of {manifest['vendor']}; set DATABASE_URL to suit")
    if connection.introspection.table_names():
        raise CommandError("the database is not empty; restore into a new ERRATA_HOME and database")
    connection.close()
    _copy(source, settings.ERRATA_HOME)
    if connection.vendor == "sqlite":
        _copy_sqlite(source / _DATABASE, connection.settings_dict["NAME"])
    else:
        _postgres(
            "pg_restore", "--no-owner", "--no-acl", "--single-transaction", source / _DATABASE
        )
    call_command("migrate", verbosity=0, skip_checks=True)
    Worker.objects.all().delete()
    for run in Run.objects.only("pins"):
        run.pins = _moved(run.pins, Path(manifest["home"]))
        run.save(update_fields=["pins"])
    for file in settings.ERRATA_HOME.glob("runs/*/attempt-*/launch.json"):
        launch = json.loads(file.read_bytes())
        launch["pins"] = _moved(launch["pins"], Path(manifest["home"]))
        file.write_text(json.dumps(launch, indent=2))


def _moved(pins: dict[str, Any], old_home: Path) -> dict[str, Any]:
    models = list(pins["models"].values())
    models += [pin["base"] for pin in models if pin.get("base")]
    for group, key in ((pins["corpora"].values(), "path"), (models, "folder")):
        for pin in group:
            if pin[key] and Path(pin[key]).is_relative_to(old_home):
                pin[key] = str(settings.ERRATA_HOME / Path(pin[key]).relative_to(old_home))
    return pins


def _copy(source: Path, target: Path) -> None:
    """What is new or has changed. Runs replace their checkpoints as this goes."""
    for name in _KEPT:
        top = (source / name).resolve()  # it may be a link to a larger disk
        for file in [top, *top.rglob("*")]:
            copy = target / name / file.relative_to(top)
            with suppress(FileNotFoundError):
                if file.is_dir() and not file.is_symlink():
                    copy.mkdir(parents=True, exist_ok=True)
                elif not _is_same(file, copy):
                    copy.unlink(missing_ok=True)
                    shutil.copy2(file, copy, follow_symlinks=False)


def _is_same(file: Path, copy: Path) -> bool:
    if not os.path.lexists(copy):
        return False
    a, b = file.lstat(), copy.lstat()
    return (a.st_size, a.st_mtime_ns) == (b.st_size, b.st_mtime_ns)


def _copy_sqlite(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as a, closing(sqlite3.connect(target)) as b:
        a.backup(b)


def _postgres(program: str, *arguments: str | Path) -> None:
    given = connection.settings_dict
    names = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
    variables = {name: str(given[key]) for name, key in names.items() if given[key]}
    # Such as `?sslmode=verify-full`, without which a dump could go to or come from anyone.
    variables |= {f"PG{k.upper()}": str(v) for k, v in given["OPTIONS"].items() if k[:3] == "ssl"}
    command = [program, "--dbname", given["NAME"], *arguments]
    try:
        subprocess.run(command, env=os.environ | variables, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CommandError(f"{program} failed: {error}") from error
