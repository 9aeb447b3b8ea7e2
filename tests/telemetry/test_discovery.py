"""One scrape entry finds the fleet."""

import socket
from contextlib import ExitStack, suppress

import pytest

from jobyard import InvalidInput, settings
from jobyard.telemetry.address import advertised
from jobyard.telemetry.endpoint import DEFAULT_PORT
from tests.support import eventually
from tests.telemetry import app
from tests.telemetry.reading import address_of, get


async def test_a_worker_whose_port_is_taken_is_listed_at_another_until_it_stops(url, http, spawn, database_up):
    async def listed():
        return (await http.get("/metrics/targets")).json()

    with ExitStack() as stack:
        with suppress(OSError):  # Another test's worker has it.
            stack.enter_context(socket.create_server(("127.0.0.1", DEFAULT_PORT)))
        process = spawn("worker", app.TARGET, url=url)
        address = await address_of(process)
    [group] = await eventually(listed)
    assert (group["targets"], group["labels"]["__meta_jobyard_host"]) == ([address], socket.gethostname())
    assert "jobyard_build_info{" in (await get(address)).text
    process.terminate()
    await process.exits()
    assert await listed() == []
    database_up(False)
    assert (await http.get("/metrics/targets")).status_code == 503


async def test_another_machines_loopback_and_a_silent_worker_are_not_listed(sql, http):
    await sql.execute("""
        INSERT INTO jobyard.worker (
            id, name, host, pid, version, state, concurrency, queues, types, lost_after, metrics_address)
        SELECT n, n, 'elsewhere', n, 'v', 'running', 1, '{}', '{}', lease::interval, address FROM (VALUES
            (1, '1h', '127.0.0.1:1'), (2, '1h', '[::1]:2'), (3, '1h', 'w3.invalid:3'), (4, '-1s', 'w4.invalid:4'),
            (5, '1h', NULL)) v (n, lease, address)""")
    assert [each["targets"] for each in (await http.get("/metrics/targets")).json()] == [["w3.invalid:3"]]


@pytest.mark.parametrize(
    ("bound", "own", "chosen", "expected"),
    [
        ("127.0.0.1", None, None, "127.0.0.1:1"),
        ("::1", None, None, "[::1]:1"),
        ("0.0.0.0", "192.0.2.7", None, "192.0.2.7:1"),
        ("::", "2001:db8::7", None, "[2001:db8::7]:1"),
        ("0.0.0.0", "127.0.1.1", None, "box:1"),
        ("0.0.0.0", None, " Front ", "front:1"),
        ("0.0.0.0", None, "[2001:db8::8]:80", "[2001:db8::8]:80"),
    ],
)
def test_the_recorded_address_is_one_that_others_can_use(monkeypatch, bound, own, chosen, expected):
    monkeypatch.setattr(socket, "gethostname", lambda: "box")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (own, 0))])
    assert advertised(bound, 1, settings.METRICS_ADDRESS.find(chosen)) == expected


@pytest.mark.parametrize("address", ["http://a:1", "a:99999", "a:0", "::1", "[:]", "a b"])
def test_an_address_that_prometheus_could_not_use_is_refused(address):
    with pytest.raises(InvalidInput, match="Give a host"):
        settings.METRICS_ADDRESS.get(address)
