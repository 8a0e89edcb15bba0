from tests.hosts.conftest import lm, server

__all__ = ["lm", "server"]
