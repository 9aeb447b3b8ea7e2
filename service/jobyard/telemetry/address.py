"""The address at which Prometheus can reach a worker."""

import socket
from ipaddress import ip_address
from urllib.parse import urlsplit


def advertised(bound_host: str, port: int, chosen: str | None = None) -> str:
    """`HOST:PORT` for a socket that is bound to a numeric address. `chosen` overrides the host, or both."""
    if chosen:
        return chosen if urlsplit(f"//{chosen}").port else f"{chosen}:{port}"
    bound = ip_address(bound_host)
    host = _own_host(socket.AF_INET if bound.version == 4 else socket.AF_INET6) if bound.is_unspecified else bound_host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_local(address: str) -> bool:
    """Whether `HOST:PORT` means whichever machine uses it."""
    host = urlsplit(f"//{address}").hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _own_host(family: socket.AddressFamily) -> str:
    # Only a container itself can resolve its name, so its address is better. Debian gives its own name a
    # loopback address, so there the name is.
    name = socket.gethostname()
    try:
        found = [str(each[4][0]) for each in socket.getaddrinfo(name, None, family, socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return name
    return next((host for host in found if not (ip_address(host).is_loopback or ip_address(host).is_link_local)), name)
