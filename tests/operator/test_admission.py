"""The webhooks, called over HTTP as the API server calls them."""

import asyncio
import base64
import json

import aiohttp
import jsonpatch
import pytest

from advisor_operator.admission.handlers import serve_admission
from advisor_operator.runtime import callers
from advisor_operator.runtime.webhook_server import WebhookServer
from tests.operator.apiserver import GROUPS, merged
from tests.operator.conftest import stop
from tests.operator.samples import SETTINGS, cluster_resource, key, namespace, pod, resource

LABEL = "advisor-gate.dev/route"


class Denied(Exception):
    pass


@pytest.fixture
async def admit(k8s, monkeypatch):
    """Returns the object as it would be stored, with `warnings` added."""
    monkeypatch.setattr(callers, "SETTLE_SECONDS", 0)
    server = WebhookServer("127.0.0.1", 0, None, callers.Callers(k8s.cluster, ("kube-system",)).admits)
    task = asyncio.create_task(serve_admission(k8s.cluster, SETTINGS, server))
    await server.listening.wait()

    async def send(new, old=None, user="author"):
        group, _, version = new["apiVersion"].rpartition("/")
        request = {
            "uid": "1",
            "resource": {
                "group": group,
                "version": version,
                "resource": GROUPS[new["apiVersion"]][new["kind"]],
            },
            "operation": "UPDATE" if old else "CREATE",
            "userInfo": {"username": user},
            "object": new,
            "oldObject": old,
        }
        url = f"http://127.0.0.1:{server.port}/{'pods' if new['kind'] == 'Pod' else 'routes'}"
        async with http.post(url, json={"request": request}) as answer:
            if answer.status != 200:
                raise Denied(answer.status, await answer.text())
            response = (await answer.json())["response"]
        if not response["allowed"]:
            raise Denied(response["status"]["code"], response["status"]["message"])
        patch = json.loads(base64.b64decode(response.get("patch", "W10=")))
        return jsonpatch.apply_patch(new, patch) | {"warnings": response.get("warnings", [])}

    async with aiohttp.ClientSession() as http:
        yield send
    await stop(task)


def secrets_of(admitted):
    return [v["secret"]["secretName"] for v in admitted["spec"].get("volumes", []) if "secret" in v]


def unlabelled(**metadata):
    return merged(pod(), {"metadata": {"labels": {LABEL: None}} | metadata})


async def test_a_route_names_only_secrets_that_its_author_may_read(k8s, admit):
    k8s.readers = {("author", "team", "advisor"), ("author", "other", "valkey")}
    state = {"url": "redis://valkey", "passwordSecretRef": key("valkey")}

    assert (await admit(resource()))["warnings"] == []
    with pytest.raises(Denied, match=r"passwordSecretRef names Secret valkey, which author may not read"):
        await admit(resource(state=state))
    with pytest.raises(Denied, match="names Secret advisor, which editor may not read"):
        await admit(resource(maxReviews=2), old=resource(), user="editor")


async def test_a_cluster_routes_author_must_read_its_secrets_everywhere(k8s, admit):
    k8s.readers = {("author", "team", "advisor"), ("admin", None, "advisor")}

    await admit(cluster_resource(), user="admin")
    with pytest.raises(Denied, match="author may not read in every namespace"):
        await admit(cluster_resource())
    with pytest.raises(Denied, match=r"namespaceSelector.matchExpressions\[0\]: In and NotIn need values"):
        await admit(
            cluster_resource(namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]})
        )


async def test_nothing_is_admitted_on_a_guess_when_the_api_server_fails(k8s, admit):
    k8s.refusals = {("POST", "subjectaccessreviews"): (500, "down"), ("GET", "advisorroutes"): (500, "down")}

    for new in (resource(), pod()):
        with pytest.raises(Denied, match=r"503.*try again"):
            await admit(new)


async def test_an_edit_that_running_agents_cannot_follow_gets_a_warning(k8s, admit):
    k8s.readers = {("author", "team", "advisor")}

    admitted = await admit(resource(agentKind="chat"), old=resource() | {"status": {"pods": 1}})

    assert "replace the pods" in admitted["warnings"][0]


async def test_the_sidecars_warnings_and_a_leftover_default_are_shown_in_the_routes_words(k8s, admit):
    k8s.readers = {("author", "team", "advisor")}
    stored = resource(gateTrigger="no_tool_call", budgetScope="session", maxJudgeCalls=8)

    admitted = await admit(merged(stored, {"spec": {"gateTrigger": "auto", "maxReviews": 9}}), old=stored)

    calls, scope = admitted["warnings"]
    assert calls.startswith("maxJudgeCalls: 8 ends reviews before maxReviews: 9")
    assert scope.startswith("budgetScope is still session")


async def test_a_pod_gets_its_namespaces_route_before_a_cluster_route_that_selects_it(k8s, admit):
    with pytest.raises(Denied, match="there is no AdvisorRoute reviewed in namespace team"):
        await admit(pod())

    k8s.put(cluster_resource(namespaceSelector={"matchLabels": {"tier": "agents"}}))
    with pytest.raises(Denied, match="does not select namespace team"):
        await admit(pod())

    k8s.put(namespace("team", tier="agents"))
    assert secrets_of(await admit(pod())) == ["advisor"]

    k8s.put(resource(advisor={"model": "opus", "apiKeySecretRef": key("own")}))
    assert secrets_of(await admit(pod())) == ["own"]


async def test_a_namespaces_label_gates_every_pod_that_does_not_opt_out(k8s, admit):
    k8s.put(resource())
    assert not secrets_of(await admit(unlabelled()))

    k8s.put(namespace("team", **{LABEL: "reviewed"}))

    gated = await admit(unlabelled())
    assert (secrets_of(gated), gated["metadata"]["labels"]) == (["advisor"], {LABEL: "reviewed"})
    assert not secrets_of(await admit(unlabelled(annotations={"advisor-gate.dev/inject": "false"})))
    assert not secrets_of(await admit(unlabelled(labels={LABEL: None, "advisor-gate.dev/inject": "false"})))
    with pytest.raises(Denied, match="cannot gain a sidecar"):
        await admit(pod(), old=unlabelled())


@pytest.mark.parametrize(
    ("caller", "answered"),
    [
        ({}, False),
        ({"metadata": {"namespace": "kube-system"}}, True),
        ({"spec": {"hostNetwork": True}}, True),
        ({"status": {"phase": "Succeeded"}}, True),
    ],
    ids=["a pod", "a tunnel", "the node", "an address used again"],
)
async def test_a_pod_that_calls_the_webhook_learns_nothing(k8s, admit, caller, answered):
    k8s.put(merged(pod(name="caller") | {"status": {"podIP": "127.0.0.1"}}, caller))

    with pytest.raises(Denied, match="there is no AdvisorRoute" if answered else r"403.*is a pod"):
        await admit(pod())


async def test_a_pod_too_new_to_show_its_address_is_not_taken_for_the_api_server(k8s, monkeypatch):
    monkeypatch.setattr(callers, "SETTLE_SECONDS", 0.5)
    asking = asyncio.create_task(callers.Callers(k8s.cluster, ()).admits("10.0.0.9"))
    await asyncio.sleep(0.2)

    k8s.put(pod() | {"status": {"podIP": "10.0.0.9"}})

    assert not await asking
