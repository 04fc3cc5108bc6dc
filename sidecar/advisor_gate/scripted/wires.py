"""The three protocols behind one interface, under the names of their provider kinds."""

from typing import Protocol

from advisor_gate.scripted import chat, messages, responses, sse
from advisor_gate.scripted.turns import Json, Part, Reply


class Wire(Protocol):
    PATH: str

    def history(self, request: Json) -> list[Part]: ...
    def body(self, reply: Reply, request: Json) -> Json: ...
    def stream(self, reply: Reply, request: Json) -> list[bytes]: ...
    def error(self, status: int, message: str) -> Json: ...


WIRES: dict[str, Wire] = {"anthropic": messages, "chat": chat, "responses": responses}


def render(wire: Wire, reply: Reply, request: Json) -> tuple[str, list[bytes]]:
    """The content type and chunks of `reply`: one for each event, or the whole body if not streaming."""
    if request.get("stream"):
        return "text/event-stream", wire.stream(reply, request)
    return "application/json", [sse.encode(wire.body(reply, request))]
