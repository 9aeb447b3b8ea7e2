import pytest

from jobyard.telemetry import process_metrics
from tests.faults.conftest import proxy
from tests.support.otlp import Receiver
from tests.web.serving import database_up, http, server

__all__ = ["database_up", "http", "proxy", "server"]


@pytest.fixture(autouse=True)
def _counts_start_at_zero():
    process_metrics.reset()


@pytest.fixture
def collector():
    with Receiver() as receiver:
        yield receiver
