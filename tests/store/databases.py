"""A private PostgreSQL, and a `settings` fixture that runs a test on it and on SQLite."""

import atexit
import functools
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from spamd.settings.root import Settings
from tests import needs


class Postgres:
    """A cluster on a Unix socket in a folder of its own. PostgreSQL refuses to run as root."""

    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self._programs = (found[-1] if found else Path(needs.program("pg_ctl"))).parent
        self._folder = Path(tempfile.mkdtemp(prefix="pg-"))
        self._names = itertools.count()
        self._as = {}
        if os.geteuid() == 0:
            owner = pwd.getpwnam("postgres")
            self._as = {"user": owner.pw_uid, "group": owner.pw_gid}
            os.chown(self._folder, owner.pw_uid, owner.pw_gid)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=spamd", "--no-locale")
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.remove()

    def start(self):
        options = f"-k {self._folder} -c listen_addresses= -c fsync=off -c shared_buffers=32MB"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def remove(self):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def new_database(self):
        """The URL of an empty database."""
        name = f"site{next(self._names)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://spamd@/{name}?host={self._folder}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd=self._folder, **self._as)


@functools.cache
def shared_postgres():
    """One cluster for all the tests of this process that do not stop it."""
    cluster = Postgres()
    atexit.register(cluster.remove)
    return cluster


def new_settings(folder, kind="sqlite"):
    return Settings(state=str(folder), database=shared_postgres().new_database() if kind != "sqlite" else "")


KINDS = ("sqlite", "postgresql")


@pytest.fixture(params=KINDS, name="settings")
def on_both_databases(request, tmp_path):
    return new_settings(tmp_path / "state", request.param)
