from tests.conftest import model_cache

__all__ = ["model_cache"]
