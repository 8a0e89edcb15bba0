"""Times our engine, and any peers that are installed, on the same work in one run."""

from telemath.bench.contest import Report, bench
from telemath.bench.engines import Entrant, ours
from telemath.bench.peers import peers

__all__ = ["Entrant", "Report", "bench", "ours", "peers"]
