"""What the faults happen to: PostgreSQL and its replica, four workers, the web server and an HTTP worker.

Each reaches the database through a proxy of its own, so that a network fault can be given to just one.
"""

import asyncio
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from itertools import count

from jobyard import Client, migrate
from jobyard.processes.local_postgres import PrivateCluster
from tests.chaos import jobs
from tests.chaos.transactions import MADE_TO_FAIL
from tests.support import free_port, servers
from tests.support.invariants import INVARIANTS
from tests.support.processes import ROOT, Process
from tests.support.proxy import Proxy

WORKERS = 4
LEASE = 4
SETTINGS = {"shared_buffers": "256MB", "max_wal_size": "512MB", "wal_keep_size": "256MB", "max_connections": "300"}
# While `failing` is 1, a write in four fails: by a timeout, a conflict, a deadlock or a full disk.
# It is a sequence because those are outside transactions, so it adds no conflict of its own.
_FAILING_WRITES = f"""
    CREATE SEQUENCE failing MINVALUE 0 START 0;
    CREATE SEQUENCE writes;
    CREATE FUNCTION fail_some() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        code constant text := (ARRAY['57014', '40001', '40P01', '55P03', '53100'])[
            1 + (hashint8(nextval('public.writes')) & 65535) % 20];
    BEGIN
        IF code IS NOT NULL THEN
            RAISE '{MADE_TO_FAIL}' USING ERRCODE = code;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER fail_some BEFORE INSERT OR UPDATE OR DELETE ON jobyard.live_job
    WHEN (pg_sequence_last_value('failing') = 1) EXECUTE FUNCTION fail_some();
    CREATE TRIGGER fail_some BEFORE UPDATE ON jobyard.worker
    WHEN (pg_sequence_last_value('failing') = 1) EXECUTE FUNCTION fail_some()"""
_CLAIMS = f"""
    CREATE TABLE claimed (name text, tenant text, key text, began float8, at float8, claim bigint);
    CREATE FUNCTION note_claim() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO public.claimed VALUES (
            NEW.args ->> 'name', NEW.tenant, NEW.limit_key,
            date_part('epoch', now()), date_part('epoch', clock_timestamp()), NEW.claim);
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_claim AFTER UPDATE OF worker_id ON jobyard.live_job FOR EACH ROW
    WHEN (NEW.queue = '{jobs.SHARED}' AND NEW.state = 'active' AND OLD.state <> 'active')
    EXECUTE FUNCTION note_claim()"""

# Keys' bookmarks move as often as they do under an old snapshot, although no key here has that many jobs.
_RESTLESS_BOOKMARKS = """
    CREATE OR REPLACE FUNCTION jobyard.dead_entries_met() RETURNS bigint LANGUAGE sql AS 'SELECT random() * 2000'"""


class Rig:
    def __init__(self, folder, lease=LEASE):
        self._lease = lease
        self.folder = folder
        self.workers = [None] * WORKERS
        self.replica = None
        self._numbers = count()
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        async with self._stack as stack:
            self.primary = stack.enter_context(PrivateCluster(self.folder / "postgres", settings=SETTINGS))
            await migrate(self.primary.url)
            servers.run(
                self.primary.url, f"CREATE TABLE effect (name text); {INVARIANTS}; {_FAILING_WRITES}; {_CLAIMS}"
            )
            servers.run(self.primary.url, _RESTLESS_BOOKMARKS)
            self.proxies = [await stack.enter_async_context(Proxy(self.primary.url)) for _ in range(WORKERS + 2)]
            *self.worker_proxies, self.web_proxy, self.client_proxy = self.proxies
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def start_everything(self):
        async with Client(self.primary.url) as yard:
            for set_limit, limit in ((yard.limit_queue, jobs.QUEUE), (yard.limit_tenant, jobs.TENANT)):
                await set_limit(limit.key, concurrency=limit.concurrency, rate=limit.rate, per=limit.per)
        port = free_port()
        self.web_url = f"http://127.0.0.1:{port}"
        web = self._spawn(self.web_proxy, "web", f"--port={port}")
        command = [sys.executable, "-m", "tests.chaos.http_worker", self.web_url]
        self.http_worker = subprocess.Popen(command, cwd=self.folder, env={"PYTHONPATH": str(ROOT)})
        self._stack.callback(lambda: (self.http_worker.kill(), self.http_worker.wait()))
        await asyncio.gather(*map(self.start_worker, range(WORKERS)))
        await web.says("The console is at")  # It would exit if the first fault met its start.

    async def start_worker(self, slot):
        flags = f"--lost-after={self._lease}", "--shutdown-grace=500ms", "--metrics-port=0"
        self.workers[slot] = self._spawn(self.worker_proxies[slot], "worker", jobs.TARGET, *flags)
        await self.workers[slot].says("Worker started")

    async def let_writes_fail(self, failing):
        await asyncio.to_thread(servers.run, self.primary.url, f"SELECT setval('failing', {failing:d})")

    async def add_replica(self):
        folder = self.folder / f"postgres-{next(self._numbers)}"
        self.replica = await asyncio.to_thread(servers.replica_of, self.primary, folder, SETTINGS)
        self._stack.callback(self.replica.stop)
        await asyncio.to_thread(self.replica.start)
        await asyncio.to_thread(servers.make_synchronous, self.primary)

    async def fail_over(self):
        await asyncio.to_thread(self.primary.stop, immediate=True)
        for proxy in self.proxies:
            proxy.point_at(self.replica.url)
        await asyncio.to_thread(servers.promote, self.replica)
        await asyncio.to_thread(shutil.rmtree, self.primary.directory)
        self.primary, self.replica = self.replica, None

    def _spawn(self, proxy, *arguments):
        log = self.folder / f"{arguments[0]}-{next(self._numbers)}.log"
        process = Process(arguments, log, {"JOBYARD_DATABASE_URL": proxy.url}, self.folder)
        self._stack.callback(process.end)
        return process
