"""The model's side of Anthropic Messages."""

import json
from collections.abc import Iterator

from advisor_gate.scripted import sse
from advisor_gate.scripted.turns import Json, Part, Reply, blocks, new_id, pieces, text_of

PATH = "/v1/messages"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def history(request: Json) -> list[Part]:
    return [_part(m["role"], block) for m in request["messages"] for block in blocks(m["content"])]


def _part(role: str, block: Json) -> Part:
    match block["type"]:
        case "text":
            return Part(role, "text", block["text"])
        case "thinking":
            return Part(role, "thinking", block["thinking"], block["signature"])
        case "tool_use":
            return Part(role, "call", f"{block['name']} {json.dumps(block['input'])}", block["id"])
        case "tool_result":
            return Part("tool", "result", text_of(block.get("content")), block["tool_use_id"])
    return Part(role, "other", block["type"])


def body(reply: Reply, request: Json) -> Json:
    content: list[Json] = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": reply.signature})
    content += reply.native
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in reply.calls]
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": reply.stop or ("tool_use" if reply.calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": reply.output_tokens,
        },
    }


def stream(reply: Reply, request: Json) -> list[bytes]:
    return [sse.named(event) for event in _events(body(reply, request))]


def _events(message: Json) -> Iterator[Json]:
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        blank, deltas = _deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": p} for p in pieces(block["text"])]
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use" | "server_tool_use":
            fragments = ["", *pieces(json.dumps(block["input"]))]
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in fragments]
    return {}, []


def error(status: int, message: str) -> Json:
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message}}
