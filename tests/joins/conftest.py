import pytest

from tests.joins.stage import Stage
from tests.operations.conftest import pool

__all__ = ["pool"]


@pytest.fixture
def stage(yard, sql, pool):
    return Stage(yard, sql, pool)
