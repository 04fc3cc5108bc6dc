import pytest

from advisor_operator.inject import inject
from advisor_operator.render import render
from advisor_operator.status import Failure, Pod, Rendered, events, next_status
from tests.operator.samples import SETTINGS, key, pod, resource, route

NEW_KEY = {"advisor": {"model": "opus", "apiKeySecretRef": key("new")}}


def running(name="agent"):
    return Pod.of(inject(pod(name=name), [route()], SETTINGS).pod)


def status_after(old=None, *, pods=(), now="first", failure=None, **spec):
    edited = route(**spec)
    return next_status(
        resource() | {"status": old or {}}, failure or Rendered(edited, render(edited)), list(pods), now
    )


def reasons(old, new, wrote=False):
    return [event.reason for event in events(old, new, wrote_config_map=wrote)]


def test_looking_again_changes_nothing_and_says_nothing():
    first = status_after(pods=[running()], **NEW_KEY)

    again = status_after(first, pods=[running()], now="later", **NEW_KEY)

    assert again == first
    assert reasons({}, first, wrote=True) == ["Rendered", "PodsNeedReplacing"]
    assert reasons(first, again) == []


def test_rewriting_the_same_config_is_a_repair():
    assert reasons(status_after(), status_after(), wrote=True) == ["Repaired"]


def test_a_failure_flips_ready_and_keeps_the_last_good_hash():
    good = status_after()

    bad = status_after(good, now="later", failure=Failure("InvalidSpec", "why"))

    assert [(c["type"], c["status"], c["lastTransitionTime"]) for c in bad["conditions"]] == [
        ("Ready", "False", "later"),
        ("PodsCurrent", "True", "first"),
    ]
    assert bad["configHash"] == good["configHash"]
    assert reasons(good, bad) == ["InvalidSpec"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (NEW_KEY, "Secret new"),
        ({"advisor": {"model": "opus", "apiKeySecretRef": key(key="second")}}, "key second"),
        ({"model": "renamed"}, "another model name"),
        ({"executor": {"model": "sonnet", "kind": "chat"}}, "executor kind"),
        ({"state": {"url": "redis://valkey", "passwordSecretRef": key("valkey")}}, "Secret valkey"),
    ],
)
def test_an_edit_that_a_reload_cannot_bring_names_the_pod(edit, reason):
    [stale] = status_after(pods=[running()], **edit)["podsToReplace"]

    assert stale["name"] == "agent" and reason in stale["reason"]


def test_an_edit_that_reloads_names_no_pod():
    status = status_after(pods=[running()], state={"url": "redis://valkey"}, executor={"model": "haiku"})

    assert (status["pods"], status["stalePods"]) == (1, 0)


def test_a_pod_from_before_the_install_is_reported_as_ungated():
    assert "not gated" in status_after(pods=[Pod.of(pod())])["podsToReplace"][0]["reason"]


def test_the_list_of_pods_is_bounded():
    status = status_after(pods=[running(f"agent-{n}") for n in range(25)], **NEW_KEY)

    assert (status["stalePods"], len(status["podsToReplace"])) == (25, 20)
    assert "and 5 more" in status["conditions"][1]["message"]
