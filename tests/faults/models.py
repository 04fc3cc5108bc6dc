"""Providers that fail now and then, in every way that a network or a server can."""

import asyncio
from collections import deque
from dataclasses import replace
from itertools import pairwise

from advisor_gate.scripted.wires import WIRES
from tests.faults.referee import plan_for
from tests.support import CUT, RESET, STALL, Call, Reply, Upstream, error, rules
from tests.support.answers import as_raw

EXECUTOR_FAULTS = {None: 870, "cut": 25, "reset": 25, "stall": 8, "status": 50, "garbage": 10, "error": 12}
ADVISOR_FAULTS = {None: 800, "cut": 30, "reset": 30, "stall": 15, "status": 55, "garbage": 30, "ramble": 40}
STEPS = {"cut": CUT, "reset": RESET, "stall": STALL}
ERROR_EVENT = b'event: error\ndata: {"type":"error","error":{"type":"overloaded","message":"scripted"}}\n\n'


class Host(Upstream):
    """An origin that keeps no record of its requests, and knows how many are still open."""

    def __init__(self, answers):
        super().__init__(strict=False)
        self.open = 0
        for model, answer in answers.items():
            self[model].requests = deque(maxlen=0)
            self[model].always(answer)

    async def _serve(self, protocol, http):
        self.open += 1
        try:
            return await super()._serve(protocol, http)
        finally:
            self.open -= 1

    def hang_up(self):
        for connection in self._runner.server.connections:
            connection.force_close()


def hosts(referee):
    def host(name, model):
        return Host({f"{name}-{kind}": lambda request: model(referee, name, request) for kind in WIRES})

    return {name: host(name, _executor) for name in ("main", "spare", "stranger")} | {
        "judge": host("judge", _advisor)
    }


def _executor(referee, host, request):
    said = referee.executor_asked(host, request)
    attempt, rng = said.attempt, said.attempt.rng
    faults = rules.faults(request.protocol, request.json, request.history)
    referee.check("the executor gets valid requests", not faults, faults, request.raw)
    attempt.reached("rerun" if said.context[-1][1] == "P" else "executor")
    if host == "stranger" and rng.random() < 0.6:
        return _spoiled("status", Reply(), request, attempt, referee)

    said.final = rng.random() < 0.55
    said.text = said.mark * rng.choice([1, 2, 4, 12])  # a mark is as long as a delta, so each has one
    calls = [] if said.final else [Call("bash", {"command": said.mark}) for _ in range(rng.choice([1, 1, 2]))]
    fault = _choose(EXECUTOR_FAULTS, rng)
    said.whole = fault is None
    return _spoiled(fault, Reply(said.text, calls), request, attempt, referee)


def _advisor(referee, host, request):
    held = referee.advisor_asked(request)
    attempt = held.attempt
    attempt.reached("advisor")
    fault = _choose(ADVISOR_FAULTS, attempt.rng)
    if fault is None:
        referee.advisor_decided(held)
    verdict = attempt.rng.choice(["APPROVE", f"REDO {plan_for(held.mark)}"])
    text = f"On balance, {verdict}" if fault == "ramble" else verdict
    return _spoiled(fault, Reply(text), request, attempt, referee)


def _choose(faults, rng):
    return rng.choices(list(faults), list(faults.values()))[0]


def _spoiled(fault, reply, request, attempt, referee):
    rng = attempt.rng
    if fault:
        attempt.faults.append(fault)
        referee.seen[f"injected {fault}"] += 1
    if fault == "status":
        return error(rng.choice([400, 429, 500, 503, 529]))
    raw = as_raw(reply, request)
    body = b"".join(raw.chunks)
    if fault in STEPS:
        if fault != "cut" and rng.random() < 0.25:
            return replace(raw, before=STEPS[fault])
        at = rng.choice([rng.randrange(len(body)), len(body) - 1])
        return replace(raw, chunks=[*_in_pieces(body[:at], rng), STEPS[fault]])
    if fault in ("garbage", "error"):
        bad = ERROR_EVENT if fault == "error" else b"data: <html>\n\n"
        at = rng.randrange(len(raw.chunks))
        body = b"".join([*raw.chunks[:at], bad, *raw.chunks[at:]])
    return replace(raw, chunks=_in_pieces(body, rng))


def _in_pieces(body, rng):
    seconds = rng.choice([0, 0, 0.002, 0.02])

    async def pause(transport):
        await asyncio.sleep(seconds)

    cuts = sorted(rng.randint(0, len(body)) for _ in range(rng.choice([0, 1, 3])))
    return [step for start, end in pairwise([0, *cuts, len(body)]) for step in (pause, body[start:end])]
