import pytest

from tests.ojs.dialects import Caller
from tests.support.http_client import http_client
from tests.web.serving import database_up, http, server

__all__ = ["database_up", "http", "server"]


@pytest.fixture
async def caller(server):
    """`caller(**headers)` is a client of the API."""
    clients = []

    def make(url=server.url, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        clients.append(http_client(base_url=f"{url}/ojs/v1", headers=named))
        return Caller(clients[-1])

    yield make
    for client in clients:
        await client.aclose()


@pytest.fixture
def api(caller):
    """It speaks as the specification does."""
    return caller()


@pytest.fixture
def sdk(caller):
    return caller(OJS_Version="1.0")


@pytest.fixture
def ruby(caller):
    return caller(OJS_Version="1.0", User_Agent="ojs-ruby/0.4.0", Content_Type="application/openjobspec+json")
