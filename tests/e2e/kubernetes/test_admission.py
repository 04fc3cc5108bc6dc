"""What the API server accepts and refuses with the chart installed."""

import pytest

from tests.e2e.kubernetes.kube import (
    LABEL,
    ROOT,
    Failed,
    Namespace,
    advisor,
    eventually,
    job,
    manifests,
    pod,
    route,
)

OPERATOR_USER = "system:serviceaccount:advisor-gate:advisor-gate"


@pytest.fixture
def anywhere(installed):
    return Namespace("models")


def grant(team, user, role, *rule):
    team.kubectl("create", "role", role, *rule)
    team.kubectl("create", "rolebinding", role, f"--role={role}", f"--user={user}")


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"gateTrigger": "pattern", "gateTriggerPattern": "(?=done)"}, "spec.gateTriggerPattern: .*RE2"),
        ({"gateTrigger": "pattern"}, "spec.gateTriggerPattern: .*needs it"),
        ({"gateTriggerPattern": "done"}, "spec.gateTriggerPattern: .*is unused"),
        ({"advisor": {"model": "a"}}, "spec.advisor: .*set apiKeySecretRef"),
        ({"advisor": advisor() | {"baseURL": "ftp://host"}}, "spec.advisor.baseURL: "),
        ({"advisor": advisor() | {"auth": "none"}}, "spec.advisor.auth: "),
        ({"judgeTimeoutMs": 0}, "spec.judgeTimeoutMs: "),
        ({"state": {"url": "sqlite:///etc/state.db"}}, "spec.state.url: "),
        ({"maxReview": 2}, 'unknown field "spec.maxReview"'),
    ],
)
def test_a_route_that_the_sidecar_would_refuse_is_refused_by_field(anywhere, spec, complaint):
    with pytest.raises(Failed, match=complaint):
        anywhere.admit(route(**spec))


def test_the_examples_are_accepted_with_defaults_and_explained(team):
    for path in (ROOT / "manifests/examples").iterdir():
        for found in manifests(path):
            if found["kind"] == "AdvisorRoute":
                assert team.apply(found) == ""
            elif found["kind"] == "ClusterAdvisorRoute":
                team.admit(found)
    example = manifests("examples/claude-code-job.yaml")[1]
    template = example["spec"]["template"]

    admitted = team.admit(
        pod() | {"spec": template["spec"], "metadata": template["metadata"] | {"name": "job"}}
    )

    assert team.admit(example)
    assert admitted["spec"]["initContainers"][0]["name"] == "advisor-gate"
    assert team.get("advr/claude-reviewed")["spec"]["failOpen"] is True
    assert "REDOs that a task may have" in eventually(lambda: team.kubectl("explain", "advr.spec.maxReviews"))


def test_a_route_names_only_secrets_that_its_author_may_read(team):
    grant(team, "author", "routes", "--verb=get,create,patch", "--resource=advisorroutes")
    grant(team, "author", "own-secret", "--verb=get", "--resource=secrets", "--resource-name=own")
    team.apply(route("theirs"))
    eventually(lambda: team.apply(route(advisor=advisor("own")), user="author") is not None)

    state = {"url": "redis://valkey", "passwordSecretRef": {"name": "advisor", "key": "key"}}
    for field, spec in {
        "spec.advisor.apiKeySecretRef": {},
        r"spec.advisor.fallbacks\[0\].apiKeySecretRef": {
            "advisor": advisor("own") | {"fallbacks": [advisor()]}
        },
        "spec.state.passwordSecretRef": {"advisor": advisor("own"), "state": state},
    }.items():
        with pytest.raises(Failed, match=f"{field} names Secret advisor, which author may not read"):
            team.apply(route(**spec), user="author")
    with pytest.raises(Failed, match="author may not read"):
        team.patch(
            "advr/theirs", {"spec": {"advisor": {"baseURL": "https://elsewhere.invalid"}}}, "--as=author"
        )


def test_one_who_cannot_read_secrets_cannot_write_a_routes_config(team):
    grant(team, "editor", "maps", "--verb=get,create,patch", "--resource=configmaps")
    team.apply(route())
    team.status()
    eventually(lambda: team.kubectl("create", "configmap", "notes", "--as=editor"))

    with pytest.raises(Failed, match="edit the AdvisorRoute instead"):
        team.patch("configmap/advisor-route-reviewed", {"data": {"advisor-gate.toml": ""}}, "--as=editor")
    with pytest.raises(Failed, match="edit the AdvisorRoute instead"):
        team.kubectl("create", "configmap", "advisor-route-future", "--as=editor")


def test_the_operator_can_neither_read_keys_nor_change_what_is_not_its_own(team):
    unscheduled = pod()
    unscheduled["spec"]["schedulingGates"] = [{"name": "test"}]
    team.apply(route(), unscheduled)
    as_operator = f"--as={OPERATOR_USER}"

    with pytest.raises(Failed, match="Forbidden"):
        team.kubectl("get", "secret/advisor", as_operator)
    with pytest.raises(Failed, match="writes only ConfigMaps named"):
        team.kubectl("create", "configmap", "notes", as_operator)
    # kubectl reads a pod before it patches it.
    grant(team, OPERATOR_USER, "pods", "--verb=get", "--resource=pods")
    eventually(lambda: team.kubectl("get", "pod/agent", as_operator))
    team.apply(job("other", route="missing"))
    for change in (
        ["set", "image", "pod/agent", "agent=other"],
        ["annotate", "pod/agent", "note=1"],
        ["patch", "job/other", "-p", '{"spec": {"parallelism": 9}}'],
    ):
        with pytest.raises(Failed, match="only its own annotations"):
            team.kubectl(*change, as_operator)


def test_a_pod_that_would_not_be_gated_is_refused_or_warned(team):
    unlabelled = pod("plain", route=None)
    unlabelled["spec"]["schedulingGates"] = [{"name": "test"}]
    team.apply(route(), unlabelled)

    with pytest.raises(Failed, match="there is no AdvisorRoute other"):
        team.admit(pod(route="other"))
    with pytest.raises(Failed, match="would bypass the gate"):
        team.admit(pod(env=[{"name": "ANTHROPIC_BASE_URL", "value": "https://elsewhere.invalid"}]))
    with pytest.raises(Failed, match="cannot gain a sidecar"):
        team.kubectl("label", "pod/plain", f"{LABEL}=reviewed")
    team.kubectl("create", "configmap", "cloud", "--from-literal=CLAUDE_CODE_USE_BEDROCK=1")
    with pytest.raises(Failed, match="gets CLAUDE_CODE_USE_BEDROCK from ConfigMap cloud"):
        team.admit(pod(envFrom=[{"configMapRef": {"name": "cloud"}}]))
    own_model = pod(env=[{"name": "ANTHROPIC_MODEL", "value": "other"}])
    own_model["spec"]["schedulingGates"] = [{"name": "test"}]
    assert "only requests for reviewed are reviewed" in team.apply(own_model)


def test_admitting_an_injected_pod_again_changes_nothing(team):
    team.apply(route())
    once = team.admit(pod())

    assert team.admit(once)["spec"] == once["spec"]


def test_the_sidecar_does_not_get_the_pods_service_account_token(team):
    team.apply(route())

    spec = team.admit(pod())["spec"]

    assert "kube-api-access" in str(spec["containers"])
    assert "kube-api-access" not in str(spec["initContainers"])


CALL_THE_WEBHOOK = """
import http.client, ssl
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
webhook = http.client.HTTPSConnection("advisor-gate.advisor-gate.svc", context=tls)
webhook.request("POST", "/pods", "{}")
answer = webhook.getresponse()
print(answer.status, answer.read().decode())
"""


def test_the_webhook_answers_no_pod(team):
    team.apply(pod(route=None, command=["python", "-c", CALL_THE_WEBHOOK]))

    [answer] = eventually(team.turns)

    assert answer.startswith("403") and "is a pod" in answer
