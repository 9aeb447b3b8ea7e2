"""A private PostgreSQL cluster for `jobyard demo`, `jobyard dev`, tests and benchmarks."""

from jobyard.cluster.errors import ClusterError
from jobyard.cluster.private import PrivateCluster
from jobyard.cluster.programs import find_programs

__all__ = ["ClusterError", "PrivateCluster", "find_programs"]
