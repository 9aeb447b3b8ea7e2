"""Request details for access checks: the path, the origin and the credentials."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

from litestar.utils import normalize_path

from jobyard.values import checks
from jobyard_web.access.identity import Identity
from jobyard_web.access.policy import TrustedProxy

CALLER_KEY = "jobyard.caller"
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# A proxy on this machine connects from loopback, whoever its own client is. These give it away.
_PROXY_HEADERS = ("forwarded", "x-forwarded", "x-original-forwarded", "via", "x-real-ip", "x-envoy-", "cdn-loop")
_PROXY_HEADER_ENDINGS = ("client-ip", "connecting-ip")


def is_loopback(host: str) -> bool:
    """Whether a name or address can only mean this machine. It asks no DNS, which others may control."""
    try:
        return host in ("127.0.0.1", "::1") or host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Caller:
    def __init__(self, scope: Mapping[str, Any], proxy: TrustedProxy | None) -> None:
        self.scope = scope
        self.root, self.path = _root_and_path(scope)
        self.reads_only = scope.get("method") in _SAFE_METHODS
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
            self.headers[name] = f"{self.headers[name]},{value}" if name in self.headers else value
        self._peer: str = (scope.get("client") or ("",))[0]
        self._proxy = proxy if proxy and proxy.is_at(self._peer) else None

    @property
    def bearer(self) -> str | None:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else None

    @property
    def address(self) -> str:
        """What failed logins are counted against. One subscriber has a whole IPv6 /64."""
        host = self._peer
        # Read from the right, because the client wrote whatever comes before our proxies' own entries.
        hops = [hop.strip() for hop in self.headers.get("x-forwarded-for", "").split(",") if hop.strip()]
        while self._proxy and hops and self._proxy.is_at(host):
            hop = hops.pop()
            host = hop if hop.count(":") > 1 and "[" not in hop else _host_name(hop)
        try:
            address = ip_address(host)
        except ValueError:
            return "unknown"
        if isinstance(address, IPv6Address):
            return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False))
        return str(address)

    @property
    def over_tls(self) -> bool:
        """A trusted proxy is taken to end TLS unless it says otherwise."""
        if self.scope.get("scheme") == "https" or self.headers.get("origin", "").startswith("https://"):
            return True
        return self._proxy is not None and self._forwarded("proto") != "http"

    def named_by_proxy(self) -> Identity | None:
        proxy = self._proxy
        if proxy is None or proxy.user_header is None:
            return None
        # A proxy that adds its header to the client's, rather than replacing it, lets the client choose.
        sent = [name.decode("latin-1") for name, _ in self.scope["headers"]]
        name = self.headers.get(proxy.user_header, "").strip()
        doubled = sent.count(proxy.user_header) > 1 or sent.count(proxy.role_header or "") > 1
        if doubled or not 0 < len(name.encode()) <= checks.MAX_KEY_BYTES:
            return None
        roles = {role.strip() for role in self.headers.get(proxy.role_header or "", "").split(",")}
        return Identity(name, "operator" if roles & proxy.operators else "viewer", "proxy")

    def why_not_local(self) -> str | None:
        advice = "jobyard has no login, so it answers only direct requests from its own machine. Use an SSH tunnel."
        if not is_loopback(self._peer):
            return f"This request came from another machine. {advice}"
        if any(name.startswith(_PROXY_HEADERS) or name.endswith(_PROXY_HEADER_ENDINGS) for name in self.headers):
            return f"This request came through a proxy. {advice}"
        if not is_loopback(_host_name(self.headers.get("host", ""))):
            return "jobyard has no login, so it answers only to a loopback Host. Open it as localhost or 127.0.0.1."
        return None

    @property
    def cross_site(self) -> bool:
        # A browser sends at least one of the two, and a page can forge neither. A script sends none.
        # "same-site" is not enough: it covers every other port on localhost.
        if "sec-fetch-site" in self.headers:
            return self.headers["sec-fetch-site"] not in ("same-origin", "none")
        if "origin" not in self.headers:
            return False
        host = self._forwarded("host") or self.headers.get("host", "").lower()
        return not host or self.headers["origin"].partition("://")[2].lower() != host

    def _forwarded(self, what: str) -> str:
        return self.headers.get(f"x-forwarded-{what}", "").partition(",")[0].strip().lower() if self._proxy else ""


def _root_and_path(scope: Mapping[str, Any]) -> tuple[str, str]:
    """Where the console is mounted, and the path below that in the one spelling that the router uses."""
    root, path = scope.get("root_path", "").rstrip("/"), scope["path"]
    if "litestar_app" in scope:
        # Litestar cuts a mount's prefix off the path and, unlike Starlette, does not add it to root_path.
        whole = normalize_path(unquote(scope["raw_path"].partition(b"?")[0].decode(errors="replace")))
        root = whole.removesuffix(path.rstrip("/")).rstrip("/")
    elif f"{path}/".startswith(f"{root}/"):
        path = path[len(root) :]
    return root, normalize_path(path)


@lru_cache(maxsize=64)
def _host_name(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
