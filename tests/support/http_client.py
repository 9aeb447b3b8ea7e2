"""A client for plain HTTP on loopback."""

import ssl

import httpx

from tests.support import PATIENCE

# Left to itself, each client takes 20 ms to load certificates that it will never use.
CLIENT_OPTIONS = {"verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "trust_env": False, "timeout": PATIENCE}


def http_client(**options):
    return httpx.AsyncClient(**CLIENT_OPTIONS | options)
