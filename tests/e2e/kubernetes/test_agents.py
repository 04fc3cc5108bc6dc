"""Labelled pods on a real kubelet."""

from pathlib import Path

import pytest

from tests.e2e.kubernetes.kube import Failed, advisor, eventually, manifests, pod, route, secret

TRAFFIC = ["python", "-c", Path(__file__).with_name("traffic.py").read_text()]


def turns(team):
    return team.kubectl("logs", "agent", "-c", "agent").splitlines()


def test_the_demo_job_is_sent_back_and_completes(team):
    team.apply(*manifests("demo.yaml"))

    team.kubectl("wait", "job/scripted-agent", "--for=condition=Complete", "--timeout=2m")

    seen = team.kubectl("logs", "job/scripted-agent", "-c", "agent")
    assert "advisor_redo" in seen
    assert "finds nothing" in seen.splitlines()[-1]
    assert "Done!" not in seen
    eventually(lambda: team.status("scripted-reviewed")["pods"] == 0)


def test_a_job_applied_before_its_route_waits_for_it(team):
    template = pod(command=["advisor-gate", "scripted-agent"])
    spec = {"template": {"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]}}
    team.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "early"}, "spec": spec})
    eventually(lambda: "there is no AdvisorRoute reviewed" in team.kubectl("get", "events"))

    team.apply(route())

    team.kubectl("wait", "job/early", "--for=condition=Complete", "--timeout=2m")
    assert "advisor_redo" in team.kubectl("logs", "job/early", "-c", "agent")


def test_an_edit_under_traffic_arrives_with_no_restart_and_no_failed_turn(team):
    team.apply(route(), pod(command=TRAFFIC))
    eventually(lambda: "advisor_redo" in turns(team))

    team.patch("advr/reviewed", {"spec": {"mode": "shadow"}})

    # The kubelet's own refresh takes over a minute.
    eventually(lambda: turns(team)[-1] == "advisor_shadow", seconds=40)
    assert set(turns(team)) == {"advisor_redo", "advisor_shadow"}
    assert team.in_force("agent") == [team.status()["configHash"]]
    assert team.get("pod/agent")["status"]["initContainerStatuses"][0]["restartCount"] == 0
    assert (
        "redo" in team.kubectl("exec", "agent", "-c", "advisor-gate", "--", "advisor-gate", "reviews").lower()
    )


def test_a_pod_without_the_new_secret_keeps_its_last_good_config_through_a_restart(team):
    team.apply(secret("other", key="the-other-key"), route(), pod(command=TRAFFIC))
    eventually(lambda: "advisor_redo" in turns(team))
    good = team.in_force("agent")

    team.apply(route(advisor=advisor("other"), mode="shadow"))

    status = team.status()
    assert (status["Ready"]["status"], status["PodsCurrent"]["reason"]) == ("True", "PodsNeedReplacing")
    [stale] = status["podsToReplace"]
    assert stale["name"] == "agent" and "Secret other" in stale["reason"]
    eventually(lambda: "secrets/other/key" in team.kubectl("logs", "agent", "-c", "advisor-gate"))
    assert set(turns(team)) == {"advisor_redo"}

    team.kubectl("exec", "agent", "-c", "advisor-gate", "--", "sh", "-c", "kill 1")
    eventually(lambda: team.get("pod/agent")["status"]["initContainerStatuses"][0]["restartCount"] == 1)
    assert eventually(lambda: team.in_force("agent")) == good
    before = len(turns(team))
    eventually(lambda: "advisor_redo" in turns(team)[before:])
    assert (
        "redo" in team.kubectl("exec", "agent", "-c", "advisor-gate", "--", "advisor-gate", "reviews").lower()
    )

    team.kubectl("delete", "pod/agent", "--wait=false")
    eventually(lambda: team.status()["PodsCurrent"]["status"] == "True")


def test_a_pod_with_two_routes_on_its_own_port_serves_both_and_its_agent_has_no_key(team):
    annotations = {"advisor-gate.dev/extra-routes": "second", "advisor-gate.dev/port": "4001"}
    team.apply(route(), route("second", model="odd-$(HOME)"), pod(annotations=annotations))
    team.kubectl("wait", "pod/agent", "--for=condition=Ready", "--timeout=2m")

    def in_agent(*command):
        return team.kubectl("exec", "agent", "-c", "agent", "--", *command)

    assert "ANTHROPIC_BASE_URL=http://127.0.0.1:4001\n" in in_agent("env")
    assert "advisor_redo" in in_agent("env", "ANTHROPIC_MODEL=odd-$(HOME)", "advisor-gate", "scripted-agent")
    assert "the-advisor-key" not in in_agent("env")
    key = "/var/run/advisor-gate/secrets/advisor/key"
    assert team.kubectl("exec", "agent", "-c", "advisor-gate", "--", "cat", key) == "the-advisor-key"
    with pytest.raises(Failed, match="No such file"):
        in_agent("cat", key)
    eventually(lambda: team.status("second")["pods"] == 1)
