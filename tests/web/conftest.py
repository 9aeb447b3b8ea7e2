from tests.web.serving import database_up, http, server

__all__ = ["database_up", "http", "server"]
