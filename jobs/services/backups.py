"""Backs up everything that a server has stored, even while it runs, and restores a backup."""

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

# The cache is left out, because it can be computed again.
_BACKED_UP_NAMES = ("datasets", "runs", "models", "uploads", "secret_key")
_MANIFEST_FILE = "backup.json"
_DATABASE_FILE = "database"


def back_up(target: Path) -> None:
    if target.exists() and any(target.iterdir()):
        raise CommandError(f"{target} is not empty")
    if any(
        target.resolve().is_relative_to(settings.ERRATA_HOME / name) for name in _BACKED_UP_NAMES
    ):
        raise CommandError(f"{target} is inside a folder that is backed up")
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o700)
    # Files are copied before and after the database. The backup then has every file that the
    # database refers to, even one that was deleted or created during the dump.
    _sync_files(settings.ERRATA_HOME, target)
    if connection.vendor == "sqlite":
        _copy_sqlite(connection.settings_dict["NAME"], target / _DATABASE_FILE)
    else:
        _run_postgres_tool("pg_dump", "--format=custom", "--file", target / _DATABASE_FILE)
    _sync_files(settings.ERRATA_HOME, target)
    manifest = {"vendor": connection.vendor, "home": str(settings.ERRATA_HOME)}
    (target / _MANIFEST_FILE).write_text(json.dumps(manifest))


def restore(source: Path) -> None:
    if not (source / _MANIFEST_FILE).exists():
        raise CommandError(f"{source} is not a complete backup")
    manifest = json.loads((source / _MANIFEST_FILE).read_bytes())
    if manifest["vendor"] != connection.vendor:
        raise CommandError(
            f"this is a backup of a {manifest['vendor']} database; "
            "set DATABASE_URL to a database of that type"
        )
    if connection.introspection.table_names():
        raise CommandError("the database is not empty; restore into a new ERRATA_HOME and database")
    connection.close()
    _sync_files(source, settings.ERRATA_HOME)
    if connection.vendor == "sqlite":
        _copy_sqlite(source / _DATABASE_FILE, connection.settings_dict["NAME"])
    else:
        _run_postgres_tool(
            "pg_restore", "--no-owner", "--no-acl", "--single-transaction", source / _DATABASE_FILE
        )
    call_command("migrate", verbosity=0, skip_checks=True)
    Worker.objects.all().delete()
    old_home = Path(manifest["home"])
    for run in Run.objects.only("pins"):
        run.pins = _relocate_pins(run.pins, old_home)
        run.save(update_fields=["pins"])
    for file in settings.ERRATA_HOME.glob("runs/*/attempt-*/launch.json"):
        launch = json.loads(file.read_bytes())
        launch["pins"] = _relocate_pins(launch["pins"], old_home)
        file.write_text(json.dumps(launch, indent=2))


def _relocate_pins(pins: dict[str, Any], old_home: Path) -> dict[str, Any]:
    """Change the pinned paths under `old_home` to the same paths under ERRATA_HOME."""
    models = list(pins["models"].values())
    models += [pin["base"] for pin in models if pin.get("base")]
    for pin_group, key in ((pins["corpora"].values(), "path"), (models, "folder")):
        for pin in pin_group:
            if pin[key] and Path(pin[key]).is_relative_to(old_home):
                pin[key] = str(settings.ERRATA_HOME / Path(pin[key]).relative_to(old_home))
    return pins


def _sync_files(source: Path, target: Path) -> None:
    """Copy new and changed files. A file may disappear meanwhile, as runs delete checkpoints."""
    for name in _BACKED_UP_NAMES:
        root = (source / name).resolve()  # it may be a link to a larger disk
        for file in [root, *root.rglob("*")]:
            copy = target / name / file.relative_to(root)
            with suppress(FileNotFoundError):
                if file.is_dir() and not file.is_symlink():
                    copy.mkdir(parents=True, exist_ok=True)
                elif not _is_up_to_date(file, copy):
                    copy.unlink(missing_ok=True)
                    shutil.copy2(file, copy, follow_symlinks=False)


def _is_up_to_date(file: Path, copy: Path) -> bool:
    if not os.path.lexists(copy):
        return False
    file_stat = file.lstat()
    copy_stat = copy.lstat()
    return file_stat.st_size == copy_stat.st_size and file_stat.st_mtime_ns == copy_stat.st_mtime_ns


def _copy_sqlite(source: Path, target: Path) -> None:
    with (
        closing(sqlite3.connect(source)) as source_db,
        closing(sqlite3.connect(target)) as target_db,
    ):
        source_db.backup(target_db)


def _run_postgres_tool(program: str, *arguments: str | Path) -> None:
    database = connection.settings_dict
    setting_keys = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
    variables = {name: str(database[key]) for name, key in setting_keys.items() if database[key]}
    # Pass on TLS options such as `?sslmode=verify-full`, or the server would not be verified.
    variables |= {
        f"PG{option.upper()}": str(value)
        for option, value in database["OPTIONS"].items()
        if option.startswith("ssl")
    }
    command = [program, "--dbname", database["NAME"], *arguments]
    try:
        subprocess.run(command, env=os.environ | variables, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CommandError(f"{program} failed: {error}") from error
