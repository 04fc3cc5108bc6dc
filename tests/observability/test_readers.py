"""A gate with no client tokens shows its trail to no one who could not read its state file."""

import asyncio
import os
import socket
from urllib.parse import urlsplit

import pytest

from tests.support import AUTO, only

NOBODY = 65534
pytestmark = [only("anthropic"), pytest.mark.skipif(os.geteuid() != 0, reason="it acts as a second user")]


async def as_another_user(gate, line, body="", headers=""):
    os.seteuid(NOBODY)
    try:
        own = socket.socket()  # a socket belongs to the user who made it
    finally:
        os.seteuid(0)
    url = urlsplit(gate.url)
    own.connect((url.hostname, url.port))
    reader, writer = await asyncio.open_connection(sock=own)
    head = f"{line} HTTP/1.0\r\nhost: 127.0.0.1\r\n{headers}content-length: {len(body)}\r\n\r\n"
    writer.write((head + body).encode())
    reply = (await reader.read()).decode()
    writer.close()
    return int(reply.split()[1]), reply


@pytest.fixture(autouse=True)
def one_approved_answer(executor, advisor):
    executor.will("Done.")
    advisor.will("APPROVE")


async def test_another_user_of_the_machine_reads_no_task_and_sets_no_outcome(start_gate):
    gate = await start_gate(router=AUTO)
    task = (await gate.agent().say("Fix the PRIVATE bug.")).headers["x-gateway-task"]

    asked = [("GET /tasks", ""), (f"GET /tasks/{task}", ""), ("GET /reviews", ""), ("GET /report", "")]
    for line, body in [*asked, (f"POST /tasks/{task}/outcome", "pass")]:
        status, reply = await as_another_user(gate, line, body)
        assert status == 403 and "client_tokens_env" in reply and "PRIVATE" not in reply

    [own] = (await gate.get("/tasks"))["tasks"]
    assert (own["prompt"], own["success"]) == ("Fix the PRIVATE bug.", None)
    assert (await as_another_user(gate, "GET /v1/models"))[0] == 200


async def test_a_client_token_is_proof_enough(start_gate):
    gate = await start_gate(router=AUTO, server={"client_tokens_env": "TOKENS"}, env={"TOKENS": "one"})
    await gate.agent(headers={"x-gateway-token": "one"}).say("Fix the bug.")

    status, reply = await as_another_user(gate, "GET /tasks", headers="x-gateway-token: one\r\n")

    assert status == 200 and "Fix the bug." in reply


async def test_a_pod_is_one_party_whatever_users_its_containers_run_as(start_gate):
    gate = await start_gate(router=AUTO, env={"POD_NAME": "agent"})
    await gate.agent().say("Fix the bug.")

    status, reply = await as_another_user(gate, "GET /tasks")

    assert status == 200 and "Fix the bug." in reply
