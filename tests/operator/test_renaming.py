"""A route's model is renamed under a running pod, whose agent keeps the name that it started with."""

import tomllib

import tomli_w

from advisor_operator.resources.render import render
from tests.operator.samples import eventually, injected, pod, resource, route, status
from tests.operator.test_verdicts import ended, share, tasks
from tests.support import Gate, only


@only("anthropic")
async def test_an_agent_is_still_reviewed_under_the_name_that_it_started_with(
    http, tmp_path, protocol, upstream, executor, advisor
):
    def config(**spec):
        targets = {name: {"model": name, "baseURL": upstream.url} for name in ("executor", "advisor")}
        targets["advisor"]["auth"] = "none"
        return tomllib.loads(render(route(**targets, **spec)))

    gate = Gate(http, tmp_path, protocol, config())
    arguments = injected(pod()).pod["spec"]["initContainers"][0]["args"]
    mounted = arguments[0].removeprefix("--config=")
    gate.args = [each.replace(mounted, str(gate.path)) for each in arguments[1:] if mounted in each]
    gate.args.append("--bind=127.0.0.1:0")
    executor.will("Done.", "Tested.", "Also done.", "And again.", "A new pod's.")
    advisor.will("REDO Run the tests.", *["APPROVE"] * 3)
    await gate.start()
    try:
        agent = gate.agent(model="reviewed")
        await agent.say("Fix it.")

        gate.config = config(model="renamed", criteria="Be strict.")
        await gate.reconfigure()
        assert (await agent.say("Now the docs.")).source == "advisor_approve"
        assert "Run the tests." in executor.last.text and "Be strict." in tomli_w.dumps(advisor.last.json)

        await gate.restart()
        turns = [await agent.say("And the changelog."), await gate.agent(model="renamed").say("Go.")]
        assert [turn.source for turn in turns] == ["advisor_approve"] * 2
    finally:
        await gate.kill()


async def test_a_pod_of_several_routes_has_its_tasks_counted_under_either_name(k8s, controller):
    k8s.put(resource(model="renamed"))
    await eventually(lambda: status(k8s)["Ready"])
    running = injected(pod(annotations={"extra-routes": "second"}), route(model="old-$"), route("second")).pod
    models = {"old-$": share(approved=1), "renamed": share(corrected=1), "second": share(refused=1)}

    k8s.put(ended({"models": models}, original=running))

    assert await eventually(lambda: tasks(k8s)) == {"approved": 1, "corrected": 1}
