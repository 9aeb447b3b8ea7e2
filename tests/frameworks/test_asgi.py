"""FastAPI and Litestar apps that enqueue in their own transactions, with the worker on their own event loop."""

import asyncio
from contextlib import asynccontextmanager
from typing import Annotated

import httpx
import pytest
import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from litestar import Litestar, post
from litestar.exceptions import ClientException
from litestar.params import FromPath
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from jobyard import Client, SchemaMismatch, Worker, job
from tests.support import eventually, free_port, reaches


@job("welcome")
async def welcome(ctx, name: str):
    return name, id(asyncio.get_running_loop())


async def sign_up(session, name):
    await session.execute(text("INSERT INTO account VALUES (:name)"), {"name": name})
    return str((await Client().enqueue(welcome.bind(name), conn=session)).id)


def fastapi_app(engine, lifespan):
    app = FastAPI(lifespan=lifespan)

    async def transaction():
        async with AsyncSession(engine) as session, session.begin():
            yield session

    @app.post("/accounts/{name}")
    async def create(name: str, session: Annotated[AsyncSession, Depends(transaction, scope="function")]):
        job_id = await sign_up(session, name)
        if name == "root":
            raise HTTPException(400)
        return {"job": job_id}

    return app


def litestar_app(engine, lifespan):
    @post("/accounts/{name:str}")
    async def create(name: FromPath[str]) -> dict[str, str]:
        async with AsyncSession(engine) as session, session.begin():
            job_id = await sign_up(session, name)
            if name == "root":
                raise ClientException
        return {"job": job_id}

    return Litestar([create], lifespan=[lifespan], logging_config=None)


@pytest.mark.parametrize("make_app", [fastapi_app, litestar_app])
async def test_an_app_enqueues_with_its_transaction_and_runs_the_job_itself(url, yard, sql, make_app):
    await sql.execute("CREATE TABLE account (name text)")
    engine = create_async_engine(url.replace("postgresql:", "postgresql+asyncpg:"))
    worker, port = Worker(url, jobs=[welcome]), free_port()

    @asynccontextmanager
    async def lifespan(app):
        async with worker.running():
            yield
        await engine.dispose()

    server = uvicorn.Server(uvicorn.Config(make_app(engine, lifespan), port=port, log_config=None))
    serving = asyncio.create_task(server.serve())
    try:
        await eventually(lambda: server.started)
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
            assert (await http.post("/accounts/root")).status_code == 400
            done = await reaches(yard, (await http.post("/accounts/first")).json()["job"], "completed")
    finally:
        server.should_exit = True
        await serving
    assert done.result == ["first", id(asyncio.get_running_loop())]
    counts = "SELECT (SELECT count(*) FROM account), (SELECT count(*) FROM jobyard.jobs)"
    assert (tuple(await sql.fetchrow(counts)), worker.why_not_ready()) == ((1, 1), "not running")


async def test_an_app_does_not_start_without_its_workers_schema(bare_url):
    with pytest.raises(SchemaMismatch):
        async with Worker(bare_url, jobs=[welcome]).running():
            pytest.fail("The block was entered.")
