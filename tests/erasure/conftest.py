from tests.cli.test_operator_commands import run
from tests.operations.conftest import pool
from tests.operations.test_bulk import by
from tests.web.serving import http, server

__all__ = ["by", "http", "pool", "run", "server"]
