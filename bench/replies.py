"""What the models say, in the bytes of the package's scripted models."""

from advisor_gate.scripted import sse
from advisor_gate.scripted.turns import Call, Json, Reply
from advisor_gate.scripted.wires import WIRES
from bench.clients import Protocol
from bench.conversations import PLAN_MARK, Step
from bench.gates import ADVISOR, EXECUTOR

_PLAN = f"{PLAN_MARK}\n" + "- Run the failing test and fix its cause.\n" * 12


def events(protocol: Protocol, step: Step, request: Json) -> list[bytes]:
    calls = [Call(call.tool, call.arguments, call.id) for call in step.calls]
    reply = Reply(step.text, calls, step.thinking, step.signature)
    return WIRES[protocol].stream(reply, request | {"model": EXECUTOR})


def verdict(protocol: Protocol, *, redo: bool) -> bytes:
    return sse.encode(
        WIRES[protocol].body(Reply(f"REDO\n{_PLAN}" if redo else "APPROVE"), {"model": ADVISOR})
    )
