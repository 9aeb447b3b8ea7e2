from tests.finding.conftest import api, caller, http, pool, run, server

__all__ = ["api", "caller", "http", "pool", "run", "server"]
