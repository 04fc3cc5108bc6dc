"""Replies as upstreams really send them, whole and broken."""

import asyncio
import json
import zlib

import pytest

from tests.support import CUT, RESET, STALL, Call, Pause, Raw, Reply, edited, error, interrupted, only, until

EVENT_STREAM = {"content-type": "text/event-stream"}
PING = b'event: ping\ndata: {"type": "ping"}\n\n'
AWKWARD = 'Dône \u2028 日本 🎉 "model":"executor"\n\nevent: message_stop\ndata: [DONE] "type":"tool_use"'


def as_client_sees(sent):
    return sent.replace(b'"executor"', b'"reviewed"')


async def test_any_spelling_of_a_stream_is_the_same_turn(gate, executor, advisor):
    async def dribble(data):
        for at in range(0, len(data), 7):
            yield data[at : at + 7]
            await asyncio.sleep(0)

    unknown = b'event: novelty\ndata: {"type":"novelty","delta":[1]}\n\nevent: other\ndata: not json\n\n'
    spellings = [
        lambda chunks: dribble(b"".join(chunks)),
        lambda chunks: dribble(b"".join(chunks).replace(b"\n", b"\r\n")),
        lambda chunks: [chunk.replace(b"\n", b"\r") for chunk in chunks],
        lambda chunks: [b"\xef\xbb\xbf" + b"".join(chunks).replace(b"\ndata: ", b"\ndata:")],
        lambda chunks: [b": hello\n\n", chunks[0], unknown, *chunks[1:]],
    ]
    advisor.always("APPROVE")
    for spelling in spellings:
        agent = gate.agent()
        for source in ("advisor_approve", "advisor_exhausted"):
            executor.will(edited(AWKWARD, spelling))
            turn = await agent.post(agent.body([{"role": "user", "content": "Go."}]))
            assert (turn.source, turn.raw) == (source, as_client_sees(executor.last.sent))
        assert '日本 🎉 "model":"executor"' in advisor.last.text


async def test_megabytes_in_one_request_and_in_one_line_are_served(agent, executor, advisor):
    executor.will(
        edited("MARKER", lambda chunks: [chunk.replace(b"MARKER", b"y" * 2**20) for chunk in chunks])
    )
    advisor.will("APPROVE")

    turn = await agent.say("x" * 9 * 2**20)

    assert (turn.source, len(turn.text)) == ("advisor_approve", 2**20)
    assert executor.last.raw == agent.sent.replace(b'"reviewed"', b'"executor"')


async def test_a_compressed_reply_arrives_readable(gate, executor, advisor, stream):
    def gzipped(chunks):
        packer = zlib.compressobj(wbits=31)
        return [*(packer.compress(c) + packer.flush(zlib.Z_SYNC_FLUSH) for c in chunks), packer.flush()]

    agent = gate.agent(stream=stream, headers={"accept-encoding": "gzip, br, zstd"})
    executor.always(edited("Done.", gzipped, {"content-encoding": "gzip"}))
    advisor.will("APPROVE")

    for _ in ("held", "live"):
        turn = await agent.say("Go.")
        assert turn.text == "Done." and "content-encoding" not in turn.headers
    assert "zstd" not in executor.last.headers["accept-encoding"]


async def test_half_a_character_or_a_huge_number_in_a_reply_is_reviewed_and_served(
    start_gate, executor, advisor, stream
):
    gate = await start_gate(router={"gate_trigger": "tool_call", "gate_trigger_tool": "sum"})
    call = Reply("Half \ud83d.", [Call("sum", {"a": 777777, "b": 10**30})])
    executor.always(edited(call, lambda chunks: [chunk.replace(b"777777", b"1e999") for chunk in chunks]))
    advisor.will("APPROVE", "REDO Again.")

    for source in ("advisor_approve", "advisor_redo"):
        agent = gate.agent(stream=stream)
        turn = await agent.post(agent.body([{"role": "user", "content": "Go."}]))
        assert (turn.source, turn.raw) == (source, as_client_sees(executor.last.sent))
        assert "1e999" in advisor.last.text and str(10**30) in advisor.last.text


async def test_a_broken_turn_is_a_502_with_no_review_and_no_fallback(start_gate, protocol, executor):
    routes = [{"model": "executor", "provider": "executor", "fallbacks": ["spare"]}]
    gate = await start_gate(routes=[*routes, {"model": "spare", "provider": "executor"}])
    failure = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}\n\n'
    broken = [
        (True, Raw([PING, b": still here\n\n"], headers=EVENT_STREAM), "terminal marker"),
        (True, interrupted("Secret.", CUT, after=2), "terminal marker"),
        (True, interrupted("Secret.", RESET, after=3), "terminal marker"),
        (True, edited("Secret.", lambda chunks: [*chunks[:3], failure, *chunks[3:]]), "Busy"),
        (False, interrupted("Secret.", CUT, after=1), "malformed"),
        (False, interrupted("Secret.", RESET, after=1), "terminal marker"),
        (False, Raw([b'{"type":"error","error":{"message":"Busy"}}']), "Busy"),
    ]
    for stream, answer, cause in broken:
        executor.will(answer)
        turn = await gate.agent(stream=stream).say("Go.")
        assert (turn.status, turn.source) == (502, "gated_error")
        assert cause in turn.error and b"Secret" not in turn.raw
        assert turn.json["error"]["type"] == ("api_error" if protocol == "anthropic" else "server_error")


async def test_a_live_turn_that_breaks_ends_in_an_error_event(start_gate, executor):
    gate = await start_gate(router={"mode": "shadow"}, server={"live_idle_ms": 1000})
    for step, cause in ((CUT, "terminal marker"), (RESET, "terminal marker"), (STALL, "live_idle_ms")):
        executor.will(interrupted("Done.", step, after=2))
        turn = await gate.agent().say("Go.")
        assert cause in turn.error


async def test_each_bound_stops_a_held_turn_and_hangs_up(start_gate, executor):
    async def for_ever(first, event):
        yield first
        while True:
            yield event
            await asyncio.sleep(0.01)

    gate = await start_gate()
    bounds = [
        ("gated_max_bytes", interrupted("x" * 2000, STALL, after=-1)),
        ("gated_max_bytes", Raw([b"data: " + b"x" * 2000, STALL], headers=EVENT_STREAM)),
        ("gated_idle_ms", edited("Done.", lambda chunks: for_ever(chunks[0], PING))),
        ("gated_max_duration_ms", edited("Done.", lambda chunks: for_ever(chunks[0], chunks[1]))),
        ("gated_max_duration_ms", interrupted("Done.", STALL)),
    ]
    for name, answer in bounds:
        await gate.reconfigure(**{other: None for other, _ in bounds} | {name: 400})
        executor.will(answer)
        turn = await gate.agent().say("Go.")
        assert turn.status == 502 and name in turn.error
        await until(executor.last.hung_up.is_set)


@only("anthropic")
@pytest.mark.parametrize(("bound", "reviews"), [(100_000, 1), (10_000, 0)])
async def test_a_live_turn_over_the_bound_arrives_whole_and_is_not_kept(
    start_gate, executor, advisor, bound, reviews
):
    async def slowly(chunks):
        for chunk in chunks:
            yield chunk
            await asyncio.sleep(0.001)

    gate = await start_gate(router={"mode": "shadow", "gated_max_bytes": bound})
    executor.will(edited("Done. " * 500, slowly))
    advisor.will(*["APPROVE"] * reviews)

    turn = await gate.agent().say("Go.")

    assert turn.text == "Done. " * 500
    await gate.stop()
    assert len(advisor.requests) == reviews


@only("anthropic")
async def test_the_idle_clock_waits_for_the_headers(start_gate, executor):
    gate = await start_gate(router={"gated_idle_ms": 50, "gated_max_duration_ms": 500})
    executor.will(interrupted("Done.", STALL))

    assert "gated_max_duration_ms" in (await gate.agent().say("Go.")).error


async def test_a_turn_is_whole_at_its_terminal_marker_even_if_the_connection_stays_open(
    gate, executor, advisor
):
    agent = gate.agent()
    executor.always(edited("Done.", lambda chunks: [*chunks, STALL]))
    advisor.will("APPROVE")

    assert [(await agent.say("Go.")).text for _ in ("held", "live")] == ["Done.", "Done."]


async def test_an_executors_error_is_relayed_unchanged(agent, executor):
    for status in (400, 401, 429, 529):
        executor.will(error(status, "prompt is too long", {"retry-after": "7", "request-id": "r1"}))
        turn = await agent.say("Go.")
        assert (turn.status, turn.raw) == (status, executor.last.sent)
        assert (turn.headers["retry-after"], turn.headers["request-id"]) == ("7", "r1")


async def test_a_failure_after_pings_is_an_error_event(start_gate, executor, advisor):
    gate = await start_gate(router={"hold_keepalive_ms": 10, "fail_open": False})
    executor.always("Secret.")
    for model, cause in ((executor, "too long"), (advisor, "review failed")):
        agent, pause = gate.agent(), Pause()
        model.will(Raw([b"too long"], status=400, before=pause))
        asking = asyncio.create_task(agent.say("Go."))
        await until(lambda agent=agent: agent.received)
        pause.release()
        turn = await asking
        assert turn.status == 200 and cause in turn.error and b"Secret" not in turn.raw


@only("anthropic")
async def test_the_reply_names_the_gated_model_whatever_the_upstream_calls_it(gate, executor, stream):
    call = Call("run", {"model": "executor"})
    for name in (b"executor", b"executor-20270101"):
        executor.will(edited(call, lambda c, name=name: [c[0].replace(b"executor", name, 1), *c[1:]]))
        turn = await gate.agent(stream=stream).say("Go.")
        assert (turn.json["model"], json.dumps(turn.calls[0].input)) == ("reviewed", '{"model": "executor"}')
