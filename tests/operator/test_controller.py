"""ConfigMaps and status, with the real kopf watching."""

import asyncio
import tomllib

import pytest

from advisor_operator import lifecycle
from advisor_operator.runtime import drift, leader
from tests.operator.apiserver import merged
from tests.operator.samples import (
    SETTINGS,
    cluster_resource,
    eventually,
    injected,
    key,
    namespace,
    pod,
    resource,
    status,
)

pytestmark = pytest.mark.usefixtures("controller")
CONFIG_MAP = "advisor-route-reviewed"


def config(k8s, namespace="team"):
    return tomllib.loads(k8s.get("configmaps", CONFIG_MAP, namespace)["data"]["advisor-gate.toml"])


def max_reviews(k8s, namespace="team"):
    return config(k8s, namespace)["models"][0]["router"]["max_reviews"]


async def test_an_edit_is_rendered_and_its_pods_are_nudged(k8s):
    k8s.put(resource())
    k8s.put(injected(pod()).pod)
    await eventually(lambda: status(k8s)["pods"] == 1)

    k8s.edit("advisorroutes", "reviewed", {"spec": {"maxReviews": 3, "failOpen": False}})

    await eventually(lambda: k8s.events("AdvisorRoute") == ["Rendered", "Rendered"])
    written = k8s.get("configmaps", CONFIG_MAP)["metadata"]
    assert (max_reviews(k8s), written["labels"]["advisor-gate.dev/closed"]) == (3, "true")
    await eventually(
        lambda: written["resourceVersion"] in k8s.get("pods", "agent")["metadata"]["annotations"].values()
    )
    assert not {"finalizers", "annotations"} & k8s.get("advisorroutes", "reviewed")["metadata"].keys()


async def test_a_restart_repairs_what_changed_meanwhile_and_writes_nothing_else(k8s, controller):
    for name in ("untouched", "reviewed"):
        k8s.put(resource(name))
    await eventually(lambda: len(k8s.events("AdvisorRoute")) == 2)
    await controller.stop()
    k8s.delete("configmaps", CONFIG_MAP)
    k8s.writes.clear()

    await controller.restart()

    await eventually(lambda: "Repaired" in k8s.events("AdvisorRoute"))
    await asyncio.sleep(0.2)
    assert k8s.writes == [("POST", "configmaps"), ("POST", "events")]


async def test_an_edited_config_map_is_repaired_even_without_its_label(k8s):
    k8s.put(resource(maxReviews=3))
    await eventually(lambda: config(k8s))

    for more in ({}, {"immutable": True}, {"metadata": {"labels": None, "ownerReferences": None}}):
        k8s.edit("configmaps", CONFIG_MAP, {"data": {"advisor-gate.toml": ""}} | more)
        await eventually(lambda: max_reviews(k8s) == 3)


async def test_kopf_retries_a_route_until_its_config_map_can_be_written(k8s):
    k8s.refusals["POST", "configmaps"] = (403, "exceeded quota")
    k8s.put(resource())
    await eventually(lambda: status(k8s)["kopf"]["progress"]["reconcile"]["retries"])
    assert (status(k8s)["Ready"]["reason"], status(k8s)["Ready"]["message"]) == (
        "ConfigMapRefused",
        "exceeded quota",
    )

    k8s.refusals.clear()

    await eventually(lambda: status(k8s)["Ready"]["status"] == "True")


async def test_an_invalid_spec_keeps_the_last_good_config(k8s):
    k8s.put(resource(maxReviews=3))
    good = await eventually(lambda: status(k8s)["configHash"])

    k8s.edit("advisorroutes", "reviewed", {"spec": {"maxReviews": 0}})

    await eventually(lambda: k8s.events("AdvisorRoute") == ["Rendered", "InvalidSpec"])
    assert (status(k8s)["Ready"]["status"], status(k8s)["configHash"], max_reviews(k8s)) == ("False", good, 3)


OLD_IMAGE = injected(pod(), settings=SETTINGS.model_copy(update={"image": "advisor-gate:old"})).pod


@pytest.mark.parametrize(
    ("running", "edit", "reason"),
    [
        (injected(pod()).pod, {"advisor": {"model": "opus", "apiKeySecretRef": key("new")}}, "Secret new"),
        (injected(pod()).pod, {"agentKind": "chat"}, "another protocol"),
        (injected(pod()).pod, {"model": "renamed"}, None),
        (injected(pod()).pod, {"executor": {"model": "haiku"}, "state": {"url": "redis://valkey"}}, None),
        (OLD_IMAGE, {}, "another release than advisor-gate:test"),
        (pod(), {}, "not gated"),
    ],
)
async def test_a_pod_that_a_reload_cannot_bring_up_to_date_is_named(k8s, running, edit, reason):
    k8s.put(resource(**edit))
    for number in range(22):
        k8s.put(merged(running, {"metadata": {"name": f"agent-{number}"}}))

    await eventually(lambda: status(k8s)["pods"] == 22)

    listed = status(k8s)["podsToReplace"]
    assert (status(k8s)["stalePods"], len(listed)) == ((22, 20) if reason else (0, 0))
    assert all(reason in each["reason"] for each in listed)


async def test_a_cluster_route_follows_its_namespaces_and_yields_to_a_route_of_its_name(k8s):
    k8s.put(namespace("other", tier="agents"))
    selector = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}
    k8s.put(cluster_resource(maxReviews=5, namespaceSelector=selector))
    await eventually(lambda: config(k8s, "other")["state"]["namespace"] == "other")
    assert k8s.get("configmaps", CONFIG_MAP) is None

    k8s.put(namespace("team", tier="agents"))
    k8s.put(injected(pod()).pod)
    await eventually(
        lambda: max_reviews(k8s) == 5 and status(k8s, plural="clusteradvisorroutes")["pods"] == 1
    )

    k8s.put(resource(maxReviews=2))
    await eventually(
        lambda: max_reviews(k8s) == 2 and status(k8s, plural="clusteradvisorroutes")["pods"] == 0
    )

    k8s.delete("advisorroutes", "reviewed")
    await eventually(lambda: max_reviews(k8s) == 5)

    k8s.put(namespace("other"))
    await eventually(lambda: k8s.get("configmaps", CONFIG_MAP, "other") is None)
    await eventually(lambda: status(k8s, plural="clusteradvisorroutes")["namespaces"] == 1)


async def test_a_deletion_that_the_watch_missed_is_found(k8s, controller, monkeypatch):
    monkeypatch.setattr(drift, "CHECK_SECONDS", 0.2)
    monkeypatch.setattr(drift, "GRACE_SECONDS", 0.1)
    await controller.restart()
    k8s.put(resource())
    k8s.put(injected(pod()).pod)
    await eventually(lambda: status(k8s)["pods"] == 1)

    k8s.delete("pods", "agent", unnoticed=True)

    await eventually(lambda: status(k8s)["pods"] == 0)


async def test_routes_say_when_the_operator_is_removed_and_when_it_is_back(k8s, controller, monkeypatch):
    monkeypatch.setattr(leader, "RENEW_SECONDS", 0.05)
    k8s.put({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "gate"}})
    k8s.put(resource())
    await eventually(lambda: status(k8s)["Ready"])
    await controller.stop()

    await lifecycle.retire(k8s.cluster.api, "team", "gate", ())

    assert (status(k8s)["Ready"]["status"], status(k8s)["Ready"]["reason"]) == ("False", "OperatorRemoved")
    await controller.restart()
    await eventually(lambda: status(k8s)["Ready"]["status"] == "True")
