import os
import socket
import ssl
import subprocess
from urllib.parse import quote

import asyncpg
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from jobyard.errors import InvalidInput
from jobyard.processes.local_postgres import PrivateCluster
from jobyard.store.connect.url import Address

PASSWORD = "a#b?c/d@e:f+g"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("PG") or name.endswith("DATABASE_URL"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A cluster that also listens on loopback, with TLS and a password, as the parts of its URLs."""
    directory = tmp_path_factory.mktemp("address")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"fsync": "off", "listen_addresses": "127.0.0.1", "port": str(port)}
    with PrivateCluster(directory, settings=settings) as cluster:
        data = directory / "data"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        subprocess.run(
            [*request.split(), "-keyout", "server.key", "-out", "server.crt"], cwd=data, check=True, capture_output=True
        )
        for name in ("server.key", "server.crt"):
            os.chown(data / name, data.stat().st_uid, -1)
            (data / name).chmod(0o600)
        with psycopg.connect(cluster.url, autocommit=True) as connection:
            connection.execute(f"CREATE ROLE \"me@work\" LOGIN PASSWORD '{PASSWORD}'")
            connection.execute("ALTER SYSTEM SET ssl = on")
        cluster.stop()
        cluster.start()
        folder = conninfo_to_dict(cluster.url)["host"]
        yield {
            "login": f"me%40work:{quote(PASSWORD, safe='')}",
            "password": PASSWORD,
            "tcp": f"127.0.0.1:{port}",
            "port": port,
            "folder": folder,
            "escaped_folder": quote(folder, safe=""),
            "certificate": data / "server.crt",
        }


async def ask(url, query):
    connection = await asyncpg.connect(**Address.parse(url).connect_arguments())
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


@pytest.mark.parametrize(
    "url",
    [
        " postgresql://{login}@{tcp}/postgres\n",
        "POSTGRES://{login}@{tcp}/postgres",
        "postgresql+asyncpg://{login}@{tcp}/postgres?prepared_statement_cache_size=0",
        "postgresql+psycopg://me@work:{password}@{tcp}/postgres",
        "postgresql://{tcp}?dbname=postgres&user=me@work&password={password}",
        "postgresql://other@nowhere.invalid/other?host={folder}&port={port}&user=me@work&dbname=postgres",
        "postgresql://{login}@{escaped_folder}:{port}/postgres",
        "postgresql://{login}@{escaped_folder}%2Fabsent,{tcp}/postgres?target_session_attrs=read-write",
        "postgresql://{login}@nowhere.invalid:{port}/postgres?hostaddr=127.0.0.1",
        "postgresql://{login}@{tcp}/postgres?connect_timeout=5&keepalives=1&keepalives_idle=30&pgbouncer=true",
        "postgresql://{login}@{tcp}/postgres?channel_binding=prefer&gssencmode=disable&connect_timeout=0",
    ],
)
async def test_each_form_of_url_connects_as_intended(server, url):
    who = await ask(url.format(**server), "SELECT current_user || ' in ' || current_database()")
    assert who == "me@work in postgres"


async def test_options_and_application_name_reach_the_server(server):
    url = "postgresql://{login}@{tcp}/postgres?options=-c%20work_mem%3D7MB&application_name=a+b%20c"
    query = "SELECT current_setting('work_mem') || ', ' || current_setting('application_name')"
    assert await ask(url.format(**server), query) == "7MB, a+b c"


@pytest.mark.parametrize(
    ("query", "encrypted"),
    [("sslmode=disable", False), ("ssl=disable", False), ("sslmode=require", True), ("ssl=true", True)],
)
async def test_tls_is_used_as_asked(server, query, encrypted):
    url = "postgresql://{login}@{tcp}/postgres?".format(**server) + query
    assert await ask(url, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") is encrypted


@pytest.mark.parametrize("query", ["ssl=verify-full&sslrootcert={certificate}", "sslrootcert=system"])
async def test_a_certificate_is_checked_against_the_host_name(server, query, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server["certificate"]))
    url = "postgresql://{login}@{host}:{port}/postgres?" + query
    assert await ask(url.format(host="localhost", **server), "SELECT 1") == 1
    with pytest.raises(ssl.SSLCertVerificationError):
        await ask(url.format(host="127.0.0.1", **server), "SELECT 1")


async def test_a_service_is_read_with_all_its_demands(server, monkeypatch, tmp_path):
    entry = "host={folder}\nport={port}\nuser=me@work\ndbname=postgres\n".format(**server)
    (tmp_path / ".pg_service.conf").write_text(f"[jobs]\n{entry}[strict]\n{entry}channel_binding=require\n")
    monkeypatch.setenv("PGSERVICE", "jobs")
    assert await ask("postgresql://", "SELECT current_user") == "me@work"
    assert str(Address.parse("postgresql://db/app")) == "postgresql://db/app"
    with pytest.raises(InvalidInput, match="channel_binding"):
        Address.parse("postgresql://?service=strict")


def test_the_environment_gives_the_default_url(monkeypatch):
    with pytest.raises(InvalidInput, match="Set JOBYARD_DATABASE_URL"):
        Address.parse(None)
    monkeypatch.setenv("DATABASE_URL", "postgresql://db/general")
    monkeypatch.setenv("JOBYARD_DATABASE_URL", "")
    assert str(Address.parse(None)) == "postgresql://db/general"
    monkeypatch.setenv("JOBYARD_DATABASE_URL", "postgresql://db/jobs")
    assert str(Address.parse(None)) == "postgresql://db/jobs"
    with pytest.raises(InvalidInput):
        Address.parse("")


def test_a_protection_asked_for_in_the_environment_is_not_dropped(monkeypatch):
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    address = Address.parse("postgresql://db/app")
    assert address.connect_arguments()["ssl"].check_hostname
    assert address.libpq_parameters()["channel_binding"] == "require"
    monkeypatch.setenv("PGGSSENCMODE", "require")
    with pytest.raises(InvalidInput, match="PGGSSENCMODE"):
        Address.parse("postgresql://db/app")


@pytest.mark.parametrize(("query", "seconds"), [("", 10), ("connect_timeout=3", 3), ("connect_timeout=0", None)])
def test_connect_timeout_sets_the_timeout(query, seconds):
    assert Address.parse(f"postgresql://db/app?{query}").connect_arguments()["timeout"] == seconds


def test_ipv6_hosts_keep_their_own_ports():
    arguments = Address.parse("postgresql://[::1]:6543,[fe80::1%25eth0],db:7/app").connect_arguments()
    assert (arguments["host"], arguments["port"]) == (["::1", "fe80::1%eth0", "db"], [6543, 5432, 7])


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://me:MARKER@[::1]:6543,db/app", "postgresql://me@[::1]:6543,db:5432/app"),
        ("postgresql://db/app?password=MARKER&sslpassword=MARKER", "postgresql://db/app"),
        ("postgresql://me:MARKER@/app?host=/run/pg&port=7", "postgresql://me@/app?host=/run/pg&port=7"),
    ],
)
def test_an_address_shows_where_it_leads_and_no_password(url, shown):
    address = Address.parse(url)
    assert (str(address), repr(address)) == (shown, f"<Address {shown}>")


def test_redact_removes_every_spelling_of_every_password():
    address = Address.parse("postgresql://me:p%2fw%5C d@db/app?sslpassword=key")
    text = r"p%2fw%5C d, p/w\ d, p%2Fw%5C%20d, p%2Fw%5C+d, 'p/w\\ d', key"
    assert address.redact(text) == "***, ***, ***, ***, '***', ***"
    assert Address.parse("postgresql://db/app").redact(text) == text


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("mysql://me:MARKER@db/app", "postgresql://"),
        ("host=db password=MARKER", "postgresql://"),
        (b"postgresql://me:MARKER@db/app", "must be a string"),
        ("postgresql://me:MARKER", "host or port"),
        ("postgresql://me:MARKER@::1/app", "brackets"),
        ("postgresql://me:MARKER@db:99999/app", "65535"),
        ("postgresql://me:MARKER@a,b,c/app?port=1,2", "one for each host"),
        ("postgresql://me:MARKER@d b/app", "each host"),
        ("postgresql://me:12/MARKER@db/app", "two ways"),
        ("postgresql://me:MARKER@db/app@elsewhere", "two ways"),
        ("postgresql://me:MARKER@db?app.mail=me@elsewhere", "two ways"),
        ("postgresql://me:MARKER%ff@db/app", "UTF-8"),
        ("postgresql://me:MARKER%00@db/app", "NUL"),
        ("postgresql://db/app?password=a&MARKER=b", "%26"),
        ("postgresql://me:MARKER@db/app?sslmod=require", "(sslmod)"),
        ("postgresql://me:MARKER@db/app?sslmode=MARKER", "verify-full"),
        ("postgresql://me:MARKER@db/app?sslmode=require&ssl=false", "sslmode twice"),
        ("postgresql://me:MARKER@db/app?connect_timeout=MARKER", "whole number"),
        ("postgresql://me:MARKER@db/app?service=absent", "pg_service.conf"),
        ("postgresql://me:MARKER@db/app?sslrootcert=/absent", "cannot be read"),
        ("postgresql://me:MARKER@db/app?sslrootcert=system&sslmode=require", "verify-full"),
        ("postgresql://me:MARKER@db/app?hostaddr=127.0.0.1&sslmode=verify-full", "Remove hostaddr"),
        ("postgresql://me:MARKER@db/app?channel_binding=require&sslmode=disable", "needs TLS"),
        ("postgresql://me:MARKER@db,%2Frun/app?channel_binding=require", "needs TLS"),
        ("postgresql://me:MARKER@/app?channel_binding=require", "needs TLS"),
        ("postgresql://me:MARKER@db/app?channel_binding=require&hostaddr=127.0.0.1", "Remove hostaddr"),
        ("postgresql://me:MARKER@db/app?sslnegotiation=direct", "sslmode=require"),
        ("postgresql://db/app?password_function=MARKER", "MODULE:FUNCTION"),
        ("postgresql://me:MARKER@db/app?gssencmode=require", "cannot honour"),
        ("postgresql://me:MARKER@db/app?require_auth=scram-sha-256", "cannot honour"),
    ],
)
def test_a_refusal_says_what_to_do_and_holds_no_password(url, advice):
    with pytest.raises(InvalidInput) as refusal:
        Address.parse(url)
    assert advice in str(refusal.value)
    assert "MARKER" not in repr(refusal.value)
    assert (refusal.value.__context__, refusal.value.__cause__) == (None, None)


@given(st.lists(st.sampled_from([*"#?/@:&=+,[] \\1", "MARKER"]), min_size=1).map("".join))
def test_an_unescaped_password_is_read_whole_or_refused(password):
    try:
        address = Address.parse(f"postgresql://me:{password}@db/app?sslmode=require")
    except InvalidInput as refusal:
        outcome = str(refusal)
    else:
        outcome = (address.connect_arguments()["password"], str(address))
    assert outcome == (password, "postgresql://me@db/app") or "can be read in two ways" in outcome


storable_text = st.text(st.characters(exclude_characters="\x00", exclude_categories=["Cs"]), min_size=1)


@given(storable_text, storable_text, storable_text)
def test_any_escaped_login_reads_back_and_survives_being_passed_on(user, password, database):
    escaped = [quote(part, safe="") for part in (user, password, database)]
    address = Address.parse("postgresql://{}:{}@db.test:6432/{}".format(*escaped))
    for each in (address, Address.parse(address.url)):
        found = each.connect_arguments()
        assert [found[name] for name in ("user", "password", "database")] == [user, password, database]
        assert (found["host"], found["port"]) == (["db.test"], [6432])


@given(st.text("ab1:/@?&=#%,[] ", max_size=8), st.text("ab1:/@?&=#%,[] ", max_size=8))
def test_an_unescaped_password_is_read_whole_or_refused_and_is_never_shown(before, after):
    try:
        address = Address.parse(f"postgresql://app:{before}MARKER{after}@db.test/jobs")
    except InvalidInput as refusal:
        shown = repr(refusal)
    else:
        shown = repr(address)
        assert address.connect_arguments()["host"] == ["db.test"]
    assert "MARKER" not in shown
