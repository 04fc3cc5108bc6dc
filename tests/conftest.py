"""Fixtures for black-box tests. `tests/support/__init__.py` shows how they are used."""

import aiohttp
import pytest

from advisor_gate.scripted.wires import WIRES
from tests.support import Gate, Upstream, configuration


@pytest.fixture(params=list(WIRES))
def protocol(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["stream", "json"])
def stream(request):
    return request.param


@pytest.fixture
async def upstream():
    async with Upstream() as upstream:
        yield upstream
    assert not upstream.complaints


@pytest.fixture
def executor(upstream):
    return upstream["executor"]


@pytest.fixture
def advisor(upstream):
    return upstream["advisor"]


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


@pytest.fixture
async def start_gate(upstream, http, protocol, tmp_path_factory):
    """Takes the options of `configuration`, and `env` and `args` for the process."""
    gates = []

    async def start(*, env=None, args=(), **tables):
        folder = tmp_path_factory.mktemp("gate")
        config = configuration(upstream, folder, protocol, **tables)
        gates.append(gate := Gate(http, folder, protocol, config, env=env, args=args))
        await gate.start()
        return gate

    yield start
    for gate in gates:
        await gate.kill()
        print(gate.stderr)  # pytest shows this when the test fails.
    assert not any("Traceback" in gate.stderr for gate in gates)


@pytest.fixture
async def gate(start_gate):
    return await start_gate()


@pytest.fixture
def agent(gate, stream):
    return gate.agent(stream=stream)
