"""Killing, upgrading and removing the operator. These run in order, after the others."""

import contextlib
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.e2e.kubernetes.kube import (
    CHART,
    OPERATOR,
    RELEASE,
    ROOT,
    Failed,
    Namespace,
    eventually,
    helm_install,
    leader,
    metric,
    operator_pods,
    pod,
    route,
    run,
    wait_for_admission,
)

CRD = "crd/advisorroutes.advisor-gate.dev"


def sidecar(team):
    return team.admit(pod())["spec"]["initContainers"][0]


@contextlib.contextmanager
def every_pod_is_injected(team):
    stop = threading.Event()

    def admit():
        while not stop.wait(0.1):
            assert sidecar(team)["name"] == "advisor-gate"

    with ThreadPoolExecutor() as pool:
        admitting = pool.submit(admit)
        try:
            yield
        finally:
            stop.set()
        admitting.result()


def test_rotating_the_certificate_fails_no_admission(team):
    def expiries():
        return {metric(name, "certificate_expiry_timestamp_seconds") for name in operator_pods()}

    team.apply(route())
    old = expiries()

    with every_pod_is_injected(team):
        OPERATOR.kubectl("delete", f"secret/{RELEASE}-tls")
        eventually(lambda: len(new := expiries()) == 1 and new != old)

    # The API server keeps its connections, so the proof of trust is the new pods of the tests below.
    assert OPERATOR.get(f"secret/{RELEASE}-tls")["data"].keys() == {"tls.crt", "tls.key", "ca.crt"}


def test_the_other_replica_takes_over_from_a_killed_leader(team):
    team.apply(route())
    killed = leader()

    OPERATOR.kubectl("delete", "pod", killed, "--force", "--grace-period=0")

    eventually(lambda: team.apply(route(maxReviews=7)) is not None)
    eventually(lambda: "max_reviews = 7" in team.config())
    eventually(lambda: leader() != killed)


def test_an_upgrade_fails_no_admission_and_brings_its_settings(team, tmp_path):
    team.apply(route())
    OPERATOR.kubectl("rollout", "status", f"deployment/{RELEASE}", "--timeout=3m")
    old = set(operator_pods())
    newer = shutil.copytree(CHART, tmp_path / "chart")
    crd = yaml.safe_load((newer / "files/crd.yaml").read_text())
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["newKey"] = {"type": "integer", "default": 7}
    (newer / "files/crd.yaml").write_text(yaml.safe_dump(crd))
    variable = '{"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "k8s.pod.name=$(POD_NAME)"}'

    with every_pod_is_injected(team):
        helm_install("--set=sidecar.logReviewText=true", f"--set-json=sidecar.env=[{variable}]", chart=newer)
        eventually(lambda: not old & set(operator_pods()))

    assert sidecar(team)["env"][-1] == {
        "name": "OTEL_RESOURCE_ATTRIBUTES",
        "value": "k8s.pod.name=$(POD_NAME)",
    }
    eventually(lambda: "log_review_text = true" in team.config())
    assert team.get("advr/reviewed")["spec"]["newKey"] == 7


def test_with_the_operator_down_only_labelled_pods_wait_and_it_catches_up(team):
    def versions():
        found = team.get("advr/untouched", "configmap/advisor-route-untouched")["items"]
        return [each["metadata"]["resourceVersion"] for each in found]

    doomed = Namespace(f"{team.name}-doomed").create()
    doomed.apply(route())
    team.apply(route(), route("untouched"), route("deleted"))
    for name in ("reviewed", "untouched", "deleted"):
        team.status(name)
    untouched = versions()
    helm_install("--reuse-values", "--set=replicas=0")
    eventually(lambda: not operator_pods())

    assert "initContainers" not in team.admit(pod(route=None))["spec"]
    with pytest.raises(Failed, match="failed calling webhook"):
        team.admit(pod())
    team.kubectl("delete", "configmap/advisor-route-reviewed")
    doomed.kubectl("delete", "namespace", doomed.name, "--wait=false")
    team.kubectl("delete", "advr/deleted", "--cascade=foreground", "--timeout=2m")
    eventually(lambda: "advisor-route-deleted" not in team.kubectl("get", "configmaps"))
    eventually(lambda: doomed.name not in team.kubectl("get", "namespaces"))

    OPERATOR.patch(f"lease/{RELEASE}", {"spec": {"holderIdentity": "a-replica-that-crashed"}})
    # It comes back for this namespace alone, which the next test needs.
    only_here = [f"--set=watchNamespaces={{{team.name}}}", "--set=networkPolicy.enabled=true"]
    helm_install("--reuse-values", "--set=replicas=2", *only_here)
    eventually(team.config)
    eventually(lambda: metric(leader(), "queue_depth") == 0 and metric(leader(), "writes_total") >= 2)
    assert versions() == untouched
    assert metric(leader(), "writes_total") == 2, "the ConfigMap and its Event"
    assert sidecar(team)["name"] == "advisor-gate"


def test_a_namespace_that_is_not_served_is_refused_and_out_of_the_operators_reach(team):
    with pytest.raises(Failed, match="add it to the chart's watchNamespaces"):
        team.admit(pod())
    with pytest.raises(Failed, match="Forbidden"):
        team.kubectl("get", "configmaps", "--as=system:serviceaccount:advisor-gate:advisor-gate")


def test_uninstalling_leaves_the_crd_and_nothing_else(team):
    run("helm", "uninstall", RELEASE, "-n", OPERATOR.name)

    assert team.get(CRD)
    assert "initContainers" not in eventually(lambda: team.admit(pod()))["spec"]
    cluster_wide = "mutatingwebhookconfigurations,validatingadmissionpolicies,clusterroles"
    assert RELEASE not in team.kubectl("get", cluster_wide)
    assert not OPERATOR.get("secrets,leases,services")["items"]


def test_the_plain_manifest_installs_and_removing_it_keeps_the_routes(team):
    install = ROOT / "manifests/install.yaml"
    run("kubectl", "delete", "-f", ROOT / "manifests/crd.yaml", "--timeout=2m")

    run("kubectl", "apply", "-f", install)

    OPERATOR.kubectl("rollout", "status", f"deployment/{RELEASE}", "--timeout=3m")
    wait_for_admission(team)
    team.apply(route())
    assert team.status()["Ready"]["status"] == "True"
    assert sidecar(team)["name"] == "advisor-gate"
    run("kubectl", "delete", "-f", install, "-l", f"app.kubernetes.io/instance={RELEASE}")
    assert team.get("advr/reviewed")
