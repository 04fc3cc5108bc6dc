import pytest

from tests.state.stores import connect

__all__ = ["connect"]


@pytest.fixture
def state(tmp_path):
    return {"url": f"sqlite://{tmp_path}/state.db"}
