"""Who is behind a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

SCOPE_KEY = "jobyard.identity"


@dataclass(frozen=True)
class Identity:
    name: str
    role: Literal["viewer", "operator"]


LOCAL = Identity("local", "operator")
"""With no login set up, whoever reaches the server on loopback."""


def identity_of(scope: Mapping[str, Any]) -> Identity:
    """The guard has set it by the time that a route runs."""
    identity: Identity = scope.get(SCOPE_KEY, LOCAL)
    return identity
