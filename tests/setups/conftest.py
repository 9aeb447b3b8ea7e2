"""A server with logical replication and two-phase commit, and databases that are set up unlike the default."""

from contextlib import ExitStack, closing
from functools import cache

import pytest

from jobyard import migrate_sync
from jobyard.processes.local_postgres import PrivateCluster
from tests.support import servers
from tests.support.databases import Databases
from tests.support.invariants import INVARIANTS
from tests.support.sql import TIMEOUTS

SETUPS = {
    "old formats": {
        "default_transaction_isolation": "repeatable read",
        "standard_conforming_strings": "off",
        "backslash_quote": "off",
        "DateStyle": "SQL, DMY",
        "IntervalStyle": "sql_standard",
        "TimeZone": "Asia/Kathmandu",
        "extra_float_digits": "-15",
        "bytea_output": "escape",
        "array_nulls": "off",
        "transform_null_equals": "on",
    },
    "strict": {
        "default_transaction_isolation": "serializable",
        **dict.fromkeys(TIMEOUTS, "1s"),
        "search_path": "",
        "quote_all_identifiers": "on",
        "DateStyle": "German",
        "IntervalStyle": "iso_8601",
        "TimeZone": "America/St_Johns",
    },
}


@pytest.fixture(scope="session")
def publisher(tmp_path_factory):
    settings = servers.QUICK | {"wal_level": "logical", "max_prepared_transactions": "10"}
    settings["wal_retrieve_retry_interval"] = "50ms"  # the least time between the starts of two subscribers
    with PrivateCluster(tmp_path_factory.mktemp("publisher"), settings=settings) as running:
        yield running


@pytest.fixture(scope="session")
def published(publisher):
    with closing(Databases(publisher)) as databases:
        yield databases


@pytest.fixture(scope="session")
def template(published):
    """`template(setup)` is the name of a database that was migrated under those settings."""
    with ExitStack() as kept:

        @cache
        def migrated(setup):
            url = kept.enter_context(published.copy_of("template0", SETUPS[setup]))
            servers.run(url, "CREATE PUBLICATION everything FOR ALL TABLES")
            migrate_sync(url)
            servers.run(url, INVARIANTS)
            return servers.run(url, "SELECT current_database()")

        yield migrated


@pytest.fixture
def setup():
    """The name of the database's settings. Parametrize it to choose another."""
    return "old formats"


@pytest.fixture
def url(published, template, setup):
    """A database that publishes all its tables, and was migrated under its settings."""
    with published.copy_of(template(setup), SETUPS[setup]) as copy:
        yield copy
