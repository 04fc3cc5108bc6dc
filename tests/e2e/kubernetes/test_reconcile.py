"""The operator keeps each route's ConfigMap and status true."""

import tomllib

from tests.e2e.kubernetes.kube import eventually, route

CONFIG_MAP = "configmap/advisor-route-reviewed"


def test_a_prompt_stays_text_and_the_route_becomes_ready(team):
    prompt = '"""\n[providers.executor]\r\nbase_url = "x" \\ $(HOME) {{ . }} é😀\x00\x7f'

    team.apply(route(reviewerSystemPrompt=prompt))

    assert team.status()["Ready"]["status"] == "True"
    assert tomllib.loads(team.config())["models"][0]["router"]["reviewer_system_prompt"] == prompt
    assert team.kubectl("get", "advr", "--no-headers").split()[:7] == (
        ["reviewed", "scripted-executor", "scripted-advisor", "enforce", "True", "0", "0"]
    )
    assert eventually(team.events) == ["Rendered"]


def test_a_config_map_that_is_deleted_or_edited_is_repaired(team):
    team.apply(route())
    good = eventually(team.config)
    broken = {"data": {"advisor-gate.toml": "broken"}}

    team.kubectl("delete", CONFIG_MAP)
    eventually(lambda: team.config() == good)
    for edit in (
        broken,
        broken | {"immutable": True},
        broken | {"metadata": {"labels": None, "ownerReferences": None}},
    ):
        team.patch(CONFIG_MAP, edit)
        eventually(lambda: team.config() == good)

    assert team.get(CONFIG_MAP)["metadata"]["ownerReferences"][0]["name"] == "reviewed"
    eventually(lambda: "Repaired" in team.events())


def test_someone_elses_config_map_is_left_alone_and_harms_no_other_route(team):
    team.kubectl("create", "configmap", "advisor-route-reviewed", "--from-literal=mine=1")

    team.apply(route(), route("second"))

    assert team.status()["Ready"]["reason"] == "ConfigMapConflict"
    assert team.status("second")["Ready"]["status"] == "True"
    assert team.get(CONFIG_MAP)["data"] == {"mine": "1"}
    team.kubectl("delete", CONFIG_MAP)
    eventually(lambda: team.status()["Ready"]["status"] == "True")


def test_a_quota_that_refuses_the_config_map_shows_in_the_status(team):
    team.kubectl("create", "quota", "none", "--hard=configmaps=0")
    eventually(lambda: team.get("quota/none")["status"]["used"])

    team.apply(route())

    ready = team.status()["Ready"]
    assert ready["reason"] == "ConfigMapRefused" and "quota" in ready["message"]
