"""Backups. tests/faults backs up and restores a real server."""

from types import SimpleNamespace

import environ

from jobs.services import backups


def test_a_dump_connects_with_the_tls_settings_of_the_database_url(tmp_path, monkeypatch):
    url = "postgres://errata:secret@127.0.0.1/errata?sslmode=verify-full&sslrootcert=ca.pem"
    connection = SimpleNamespace(settings_dict=environ.Env.db_url_config(url))
    monkeypatch.setattr(backups, "connection", connection)
    program = tmp_path / "dump"
    program.write_text('#!/bin/sh\necho "$PGSSLMODE $PGSSLROOTCERT" > "$3"\n')
    program.chmod(0o700)
    backups._run_postgres_tool(str(program), tmp_path / "output")
    assert (tmp_path / "output").read_text() == "verify-full ca.pem\n"
