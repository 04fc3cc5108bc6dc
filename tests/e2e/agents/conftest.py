import os

import pytest

from tests.e2e.agents.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    assert "AGENT_PATH" in os.environ, (
        "run these tests with `make agents`, which installs and isolates the agents"
    )
    return Workspace(tmp_path)
