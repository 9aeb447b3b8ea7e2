"""Throwaway databases on a test's PostgreSQL."""

import itertools
from contextlib import contextmanager

import psycopg

_CATALOGS = """
    SELECT string_agg(relname, ', ') FROM pg_class
    WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared"""
_numbers = itertools.count()


def url_of(cluster, database):
    return cluster.url.replace("/postgres?", f"/{database}?")


def compact_catalogs(url):
    """It makes a template quicker to copy. A vacuum of jobyard's own tables would change their plans."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"VACUUM FULL {connection.execute(_CATALOGS).fetchone()[0]}")


class Databases:
    def __init__(self, cluster):
        self._cluster = cluster
        self._admin = psycopg.connect(cluster.url, autocommit=True)
        # The default from PostgreSQL 15 on takes twice as long, as it writes every page to the log too.
        self._strategy = "STRATEGY FILE_COPY" if self._admin.info.server_version >= 150000 else ""

    @contextmanager
    def copy_of(self, template, settings=None):
        """Gives the URL of a new database, and drops it afterwards."""
        name = f"test_{next(_numbers)}"
        self._admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} {self._strategy}")
        for key, value in (settings or {}).items():
            self._admin.execute(f"ALTER DATABASE {name} SET {key} = '{value}'")
        yield url_of(self._cluster, name)
        self._admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def close(self):
        self._admin.close()
