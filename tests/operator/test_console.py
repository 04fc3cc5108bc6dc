"""Real gates deliver to the console over TLS. The API server is the one in memory."""

import asyncio
import contextlib
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime

import aiohttp
import msgspec
import pytest
from msgspec.structs import replace

from advisor_gate.config.schema import State
from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.cost import Spend
from advisor_gate.state import open_store
from advisor_gate.state.review import Review
from advisor_gate.state.store import StoreError
from advisor_gate.state.task import Origin, Step, Update
from advisor_gate.trail import courier, delivery
from advisor_operator.admission.options import ConsoleAddress
from advisor_operator.console import access
from advisor_operator.console.archive import Archive
from advisor_operator.console.jobs import follow_jobs
from advisor_operator.console.server import Server
from advisor_operator.resources.base import Refused
from advisor_operator.runtime.certificate import KeyPair
from tests.operator import samples
from tests.operator.conftest import stop
from tests.support import AUTO, Call, only, until

AUDIENCE = "https://console"


class Console:
    def __init__(self, k8s, http, folder):
        self.k8s, self.http, self.folder, self.port = k8s, http, folder, 0
        self.archive = Archive(open_store(State(url=f"sqlite://{folder}/console.db")))
        self.pair = KeyPair.issue("localhost", datetime.now(UTC))
        self.trust = ssl.create_default_context(cadata=self.pair.certificate.decode())
        self._running = contextlib.AsyncExitStack()
        self.reader("admin", None)

    async def start(self):
        (pem := self.folder / "tls.pem").write_bytes(self.pair.key + self.pair.certificate)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem)
        server = Server(self.archive, access.Access(self.k8s.cluster, AUDIENCE))
        self.port = await self._running.enter_async_context(server.listening("127.0.0.1", self.port, tls))

    async def stop(self):
        await self._running.aclose()

    def pod(self, name="agent", namespace="team"):
        """A pod of the Job `nightly`. Returns its sidecar's token."""
        job = self.k8s.put(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "nightly"}}, namespace
        )
        owner = {"kind": "Job", "name": "nightly", "uid": job["metadata"]["uid"], "controller": True}
        pod = samples.pod(name=name) | {"status": {"phase": "Running"}}
        pod["metadata"] |= {"namespace": namespace, "ownerReferences": [owner]}
        metadata = self.k8s.put(pod)["metadata"]
        extra = {f"authentication.kubernetes.io/pod-{field}": [metadata[field]] for field in ("name", "uid")}
        user = {"username": f"system:serviceaccount:{namespace}:default", "extra": extra}
        self.k8s.tokens[f"{namespace}/{name}"] = AUDIENCE, user
        return f"{namespace}/{name}"

    def reader(self, name, namespace, verb="list"):
        self.k8s.tokens[name] = None, {"username": name}
        self.k8s.task_rights.add((name, verb, namespace))

    def environment(self):
        (token := self.folder / "token").write_text(self.pod())
        return {
            delivery.URL: f"https://localhost:{self.port}",
            delivery.CERTIFICATE: self.pair.certificate.decode(),
            delivery.TOKEN_FILE: str(token),
        }

    async def ask(self, token, path="/tasks", data=None, **headers):
        async with self.http.request(
            "GET" if data is None else "POST",
            f"https://localhost:{self.port}{path}",
            data=data,
            headers={"authorization": f"Bearer {token}", **headers},
            ssl=self.trust,
        ) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.text())

    async def deliver(self, token, *updates):
        lines = [each if isinstance(each, bytes) else msgspec.json.encode(each) for each in updates]
        return await self.ask(token, delivery.PATH, b"\n".join(lines))

    async def tasks(self, token="admin", query=""):
        return (await self.ask(token, f"/tasks{query}"))[1]["tasks"]


@pytest.fixture
async def console(k8s, http, tmp_path):
    console = Console(k8s, http, tmp_path)
    await console.start()
    yield console
    await console.stop()
    await console.archive.store.close()


def approved(id="task", answer="Done.", **place):
    now, origin = time.time(), Origin(route="reviewed", **place)
    review = Review(
        id=f"of-{id}", time=now, task=id, route="reviewed", trigger="auto", outcome="decided", **place
    )
    steps = (Step(now, "review", review=review.id), Step(now, "answer", answer, verdict="approve"))
    news = {"prompt": "Fix it.", "turns": 1, "steps": steps, "reviews": (review,)}
    return Update(task=id, time=now, writer="w", number=1, origin=origin, **news)


async def corrected_task(gate, executor, advisor):
    agent = gate.agent()
    executor.will(Call("edit"), "Done.", Call("bash"), "Tests pass.")
    advisor.will("REDO Run the tests.", "APPROVE")
    await agent.say("Fix it.")
    await agent.tool_result()
    return (await agent.tool_result()).headers["x-gateway-task"]


@only("anthropic")
async def test_a_gate_that_stops_has_delivered_all_that_it_knew(console, start_gate, executor, advisor):
    place = {"POD_NAMESPACE": "team", "POD_WORKLOAD": "nightly", "POD_NAME": "agent"}
    gate = await start_gate(router=AUTO | {"max_reviews": 2}, env=console.environment() | place)
    id = await corrected_task(gate, executor, advisor)
    await gate.http.post(f"{gate.url}/tasks/{id}/outcome", data="fail", raise_for_status=True)
    [own] = (await gate.get("/tasks"))["tasks"]

    assert await gate.stop() == 0

    [task] = await console.tasks()
    assert (task["id"], task["outcome"], task["success"]) == (id, "corrected", False)
    assert task | {"updated": 0} == own | {"updated": 0}


async def test_an_empty_console_says_how_to_gate_a_pod(console):
    headers = {"authorization": "Bearer admin", "accept": "text/html"}
    url = f"https://localhost:{console.port}/tasks"

    async with console.http.get(url, ssl=console.trust, headers=headers) as response:
        page = await response.text()

    assert "advisor-gate.dev/route" in page and "/routes" not in page


@only("anthropic")
async def test_turns_go_on_while_it_is_down_and_a_stopping_gate_waits_for_it(
    console, start_gate, executor, advisor
):
    gate = await start_gate(router=AUTO | {"max_reviews": 2}, env=console.environment())
    await console.stop()
    await corrected_task(gate, executor, advisor)
    await until(lambda: gate.logged("console_unreached"))
    assert await gate.metric("advisor_gate_console_waiting") > 0

    stopping = asyncio.create_task(gate.stop())
    await until(lambda: gate.logged("stopped"))
    await console.start()

    assert await stopping == 0
    [task] = await console.tasks()
    assert (task["outcome"], task["turns"], task["pod"]) == ("corrected", 3, "agent")
    assert not gate.logged("console_lost")


def courier_for(console, certificate=None):
    url, trusted, token = console.environment().values()
    return courier.Courier(url, certificate or trusted, console.folder / token)


async def test_a_delivery_whose_receipt_is_lost_counts_once(console, monkeypatch):
    deliver, calls = console.archive.deliver, []

    async def fail_after_the_first_write(*delivery):
        calls.append(await deliver(*delivery))
        if len(calls) == 1:
            raise StoreError("no answer")
        return calls[-1]

    monkeypatch.setattr(console.archive, "deliver", fail_after_the_first_write)
    sender = courier_for(console)
    sender.add(approved())
    await sender.close()

    [task] = await console.tasks()
    assert (calls, task["turns"], len(task["steps"])) == ([0, 0], 1, 2)


async def test_what_waits_is_bounded_and_the_rest_is_counted(console, capfd):
    sender = courier_for(console)
    for number in range(300):
        sender.add(approved(f"task-{number}", "x" * 32_000))
    await sender.close()

    kept = (await console.ask("admin", "/tasks?limit=0"))[1]["summary"]["tasks"]
    assert 0.95 < kept * 32_000 / delivery.MAX_BYTES < 1
    assert f'"event":"console_lost","updates":{300 - kept}' in capfd.readouterr().err


async def test_nothing_is_sent_to_a_server_with_another_certificate(console, monkeypatch, capfd):
    monkeypatch.setattr(courier, "_CLOSING_SECONDS", 1)
    sender = courier_for(console, KeyPair.issue("localhost", datetime.now(UTC)).certificate.decode())
    sender.add(approved())
    await sender.close()

    assert "certificate verify failed" in capfd.readouterr().err
    assert not await console.tasks()


async def test_a_pod_writes_only_as_itself(console):
    await console.deliver(console.pod(), approved())
    before = await console.ask("admin", "/tasks/task"), await console.ask("admin", "/reviews/of-task")
    claimed = approved(answer="Other.", namespace="team", workload="theirs", pod="agent")

    for _ in range(2):
        await console.deliver(console.pod("second", "other"), replace(claimed, number=2, success=False))

    for (_, was), path, kind in zip(
        before, ("/tasks/task", "/reviews/of-task"), ("tasks", "reviews"), strict=True
    ):
        assert (await console.ask("admin", path))[1][kind] == was[kind]
    [task] = await console.tasks(query="?namespace=other")
    [review] = task["reviews"]
    assert (task["workload"], task["pod"], task["turns"]) == ("nightly", "second", 1)
    assert (review["namespace"], review["pod"], review["task"]) == ("other", "second", task["id"])
    assert task["steps"][0]["review"] == review["id"] != "of-task"
    # Nor can a third take the id that the second was given.
    await console.deliver(console.pod("third", "other"), replace(approved(task["id"]), number=3))
    assert await console.tasks(query="?pod=second") == [task]


async def test_only_a_live_gated_pod_with_the_consoles_token_delivers(console, k8s):
    gone, ungated = console.pod("gone"), console.pod("ungated")
    k8s.delete("pods", "gone")
    k8s.edit("pods", "ungated", {"metadata": {"labels": None}})
    k8s.tokens["unbound"] = AUDIENCE, {"username": "system:serviceaccount:team:default"}

    for token, status in {"": 401, "admin": 401, "unbound": 403, gone: 403, ungated: 403}.items():
        assert (await console.deliver(token, approved()))[0] == status
    assert (await console.ask(console.pod()))[0] == 401
    assert not await console.tasks()
    k8s.refusals["POST", "tokenreviews"] = 500, "etcd is down"
    assert (await console.deliver(console.pod("new"), approved()))[0] == 503


async def test_a_bad_update_is_refused_alone_and_no_task_is_dated_ahead(console):
    dear = replace(approved("dear"), spend=(Spend("advisor", "large", Usage(10**30), 1e300),))
    ahead = replace(approved("ahead"), time=1e15)

    assert await console.deliver(console.pod(), b"{", b"\xff", dear, ahead) == (200, {"refused": 3})

    [task] = await console.tasks()
    assert task["id"] == "ahead" and task["time"] <= time.time()


async def test_a_reader_sees_and_changes_only_what_rbac_allows(console, k8s, monkeypatch):
    await console.deliver(console.pod(), approved("ours"))
    await console.deliver(console.pod("secret-pod", "elsewhere"), approved("theirs"))
    # A new process finds the namespaces in the store.
    await console.stop()
    console.archive = Archive(console.archive.store)
    await console.start()
    console.reader("ann", "team")
    browser = {"accept": "text/html", "authorization": aiohttp.encode_basic_auth("any", "ann")}

    assert [task["id"] for task in await console.tasks("ann")] == ["ours"]
    assert not await console.tasks("ann", "?namespace=elsewhere")
    assert not await console.tasks("ann", "?pod=secret-pod")
    for path in ("/tasks", "/reviews", "/report"):
        status, page = await console.ask("", path, **browser)
        assert status == 200 and "elsewhere" not in page and "secret-pod" not in page
    assert (await console.ask("ann", "/tasks/theirs"))[0] == 404
    status, page = await console.ask("", accept="text/html")
    assert status == 401 and "Kubernetes token" in page

    assert (await console.ask("ann", "/tasks/ours/outcome", "pass"))[0] == 403
    monkeypatch.setattr(access, "REMEMBER_SECONDS", 0)
    k8s.task_rights = {("ann", "update", "team")}
    assert (await console.ask("ann"))[0] == 403
    assert (await console.ask("ann", "/tasks/ours/outcome", "pass", origin="https://example.com"))[0] == 403
    assert (await console.ask("ann", "/tasks/theirs/outcome", "pass"))[0] == 404
    assert (await console.ask("ann", "/tasks/ours/outcome", "pass"))[0] == 200


async def test_each_attempt_of_a_job_gives_its_tasks_their_real_outcome(console, k8s):
    def holding(condition):
        return {"conditions": [{"type": condition, "status": "True"}]}

    async def outcomes():
        return {task["id"]: task["success"] for task in await console.tasks(query="?limit=200")}

    failed, deleted = {"phase": "Failed"}, {"deletionTimestamp": "2027-01-01T00:00:00Z"}
    endings = {
        "cancelled": {"status": failed, "metadata": deleted},
        "evicted": {"status": failed | holding("DisruptionTarget")},
        "bare": {"status": failed, "metadata": {"ownerReferences": None}},
        "told": {"status": failed},
        "failed": {"status": failed},
    }
    for name in endings:
        await console.deliver(console.pod(name), replace(approved(name), success=name == "told" or None))
        k8s.edit("pods", name, endings[name])
    await console.deliver(console.pod("passed"), *(approved(f"passed-{n}") for n in range(70)))
    await console.deliver(console.pod("passed", "other"), approved("namesake"))
    await console.deliver(console.pod("late", "other"), approved("late"))
    following = asyncio.create_task(follow_jobs(k8s.cluster, console.archive))

    k8s.edit("pods", "passed", {"status": {"phase": "Succeeded"}})
    k8s.edit("jobs", "nightly", {"status": holding("FailureTarget")}, "other")
    k8s.edit("pods", "late", endings["cancelled"], "other")

    async def settled():
        return sum(success is not None for success in (await outcomes()).values()) >= 73

    await until(settled)
    await stop(following)
    assert await outcomes() == {
        **dict.fromkeys(["cancelled", "evicted", "bare", "namesake"]),
        "told": True,
        "failed": False,
        "late": False,
        **{f"passed-{n}": True for n in range(70)},
    }


def test_the_operator_exports_none_of_a_sidecars_metrics():
    script = "import advisor_operator.app, prometheus_client as p; print(p.generate_latest().decode())"

    exported = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert "advisor_operator_" in exported and "advisor_gate_" not in exported


def test_the_sidecar_alone_gets_a_token_and_time_to_use_it():
    settings = samples.SETTINGS.model_copy(update={"console": ConsoleAddress("console", "PEM")})
    job = samples.pod(spec={"restartPolicy": "Never", "terminationGracePeriodSeconds": 0})

    spec = samples.injected(job, settings=settings).pod["spec"]

    [volume] = [volume for volume in spec["volumes"] if "projected" in volume]
    assert volume["projected"]["sources"][0]["serviceAccountToken"]["audience"] == AUDIENCE
    assert volume["name"] in str(spec["initContainers"]) and volume["name"] not in str(spec["containers"])
    assert spec["terminationGracePeriodSeconds"] == 10
    assert "console" not in str(samples.injected(job).pod).lower()
    with pytest.raises(Refused, match="for the sidecar alone"):
        samples.injected(samples.pod(volumeMounts=[{"name": volume["name"]}]), settings=settings)
