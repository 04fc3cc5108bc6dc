"""Reloads and shutdown under traffic."""

import asyncio
import signal

import tomli_w

from tests.support import Call, Pause, interrupted, only, until

pytestmark = only("anthropic")


async def test_a_request_keeps_the_config_that_it_began_with(start_gate, executor, advisor):
    gate, pause = await start_gate(router={"redo_feedback_prefix": "Old: "}), Pause()
    executor.will(interrupted("Done.", pause, after=2), "Fixed.", "Done.", "Fixed.")
    advisor.always("REDO Fix it.")

    asking = asyncio.create_task(gate.agent().say("Go."))
    await pause.reached.wait()
    await gate.reconfigure(redo_feedback_prefix="New: ")
    pause.release()
    await asking
    await gate.agent().say("Go.")

    assert [request.history[-1].text for request in executor.requests[1::2]] == [
        "Old: Fix it.",
        "New: Fix it.",
    ]


async def test_a_bad_edit_is_refused_and_the_last_good_config_serves_through_a_restart(
    start_gate, executor, tmp_path
):
    gate = await start_gate(args=["--last-good", tmp_path / "kept"])
    executor.always(Call("bash"))
    good = tomli_w.dumps(gate.config)
    edits = [
        (good.replace("advisor_target", "adviser_target"), "did you mean 'advisor_target'"),
        ("", "defines nothing"),
        (good.replace("127.0.0.1:0", "127.0.0.1:1"), "restart it"),
        (good.replace("sqlite://", "sqlite:///dev/null"), "cannot use the state file"),
        (good.replace('api_key_env = "ADVISOR_KEY"', 'api_key_file = "unmounted"'), "cannot read"),
    ]
    for text, cause in edits:
        gate.write(text)
        await until(lambda cause=cause: any(cause in line["error"] for line in gate.logged("config_refused")))
        assert (await gate.agent().say("Go.")).source == "advisor_pass"
    assert await gate.metric("advisor_gate_config_reloads_total", outcome="refused") == len(edits)

    await gate.restart()
    assert (await gate.agent().say("Go.")).source == "advisor_pass"
    assert await gate.metric("advisor_gate_config_refused") == 1

    (gate.folder / "unmounted").write_text("sk-now-here")
    await until(lambda: gate.logged("config_applied"))
    assert await gate.metric("advisor_gate_config_refused") == 0


async def test_one_bad_file_holds_back_no_other(start_gate, upstream, tmp_path):
    router = {"type": "advisor", "executor_target": "e", "advisor_target": "a"}
    provider = {"anthropic": {"base_url": upstream.url, "auth": "none"}}
    extra = tmp_path / "extra.toml"
    extra.write_text(tomli_w.dumps({"providers": provider, "models": [{"id": "extra", "router": router}]}))
    gate = await start_gate(args=["--config", extra])

    extra.write_text("")
    await until(lambda: gate.logged("config_refused"))
    await gate.reconfigure(max_reviews=2)

    assert [router["model"] for router in (await gate.get("/routes"))["routers"]] == ["reviewed", "extra"]


async def test_sigterm_lets_a_turn_finish_its_review_and_rerun(gate, executor, advisor):
    executor.will(interrupted("Done.", pause := Pause(), after=2), "Fixed.")
    advisor.will("REDO Fix it.")
    asking = asyncio.create_task(gate.agent().say("Go."))
    await pause.reached.wait()

    gate.process.terminate()
    await until(lambda: gate.logged("draining"))
    pause.release()

    assert (await asking).text == "Fixed."
    assert await gate.exited() == 0


async def test_a_second_signal_stops_at_once(gate, executor):
    executor.will(interrupted("Done.", pause := Pause()))
    asking = asyncio.create_task(gate.agent().say("Go."))
    await pause.reached.wait()

    gate.process.terminate()
    await until(lambda: gate.logged("draining"))

    assert await gate.stop() == -signal.SIGTERM
    await asyncio.gather(asking, return_exceptions=True)
