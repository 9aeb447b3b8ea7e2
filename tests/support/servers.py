"""A streaming replica and a PgBouncer, beside a test's own PostgreSQL."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import psycopg

from jobyard.processes.local_postgres import PrivateCluster, find_programs
from tests.support import PATIENCE, free_port
from tests.support.sql import resolved

QUICK = {"fsync": "off", "full_page_writes": "off"}


def replica_of(primary, directory, settings=QUICK):
    """A standby that follows a running cluster once it is started."""
    directory.mkdir(mode=0o700)
    backup = [
        (find_programs() / "postgres").resolve().with_name("pg_basebackup"),
        "--checkpoint=fast",
        "--no-sync",
        f"--dbname={primary.url}",
    ]
    subprocess.run([*backup, f"--pgdata={directory / 'data'}"], check=True)
    subprocess.run(["chown", "-R", (primary.directory / "data").owner(), directory / "data"], check=True)
    (directory / "data" / "standby.signal").touch()
    where = parse_qs(urlsplit(primary.url).query)
    source = f"host={where['host'][0]} port={where['port'][0]} user=postgres application_name=replica"
    return PrivateCluster(
        directory, settings=settings | {"primary_conninfo": source, "wal_retrieve_retry_interval": "100ms"}
    )


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(resolved(statement))
        return cursor.fetchone()[0] if cursor.description else None


def make_synchronous(primary):
    """From its return, the primary acknowledges no commit that the replica does not have."""
    run(primary.url, "ALTER SYSTEM SET synchronous_standby_names = 'replica'")
    run(primary.url, "SELECT pg_reload_conf()")
    deadline = time.monotonic() + PATIENCE
    while not run(primary.url, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')"):
        assert time.monotonic() < deadline, "the replica did not catch up"
        time.sleep(0.02)


def promote(replica):
    run(replica.url, "ALTER SYSTEM RESET synchronous_standby_names")
    run(replica.url, "SELECT pg_reload_conf()")
    assert run(replica.url, "SELECT pg_promote()")


@contextmanager
def pgbouncer(proxy, database, folder, pool_size, password=None, round_robin=True):
    """A PgBouncer in transaction mode. It goes through the proxy, as its account may not open the server's socket.

    Unlike PgBouncer's default, `round_robin` gives each transaction another session, which shows up any state.
    """
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "pgbouncer is not installed"
    port, login = free_port(), f"user=postgres password={password}" if password else "user=postgres"
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\njobs = host=127.0.0.1 port={proxy.port} dbname={database} {login}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        f"pool_mode = transaction\ndefault_pool_size = {pool_size}\nserver_round_robin = {round_robin:d}\n"
        "max_client_conn = 700\nserver_tls_sslmode = disable\nlog_connections = 0\nlog_disconnections = 0\n"
    )
    as_user = ["--user=nobody"] if os.geteuid() == 0 else []  # It refuses to run as root.
    with subprocess.Popen([program, *as_user, folder / "pgbouncer.ini"]) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield f"postgresql://postgres@127.0.0.1:{port}/jobs?sslmode=disable"
        finally:
            process.kill()
