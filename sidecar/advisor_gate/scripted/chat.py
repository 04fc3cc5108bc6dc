"""The model's side of OpenAI Chat Completions."""

import json
import time
from collections.abc import Iterator

from advisor_gate.scripted import sse
from advisor_gate.scripted.turns import Call, Json, Part, Reply, new_id, pieces, text_of

PATH = "/v1/chat/completions"
FINISH_REASONS = {"max_tokens": "length", "refusal": "stop"}
INPUT_FIELDS = {"function": "arguments", "custom": "input"}


def history(request: Json) -> list[Part]:
    return [part for message in request["messages"] for part in _parts(message)]


def _parts(message: Json) -> Iterator[Part]:
    role, text = message["role"], text_of(message.get("content"))
    if role == "tool":
        yield Part(role, "result", text, message["tool_call_id"])
    elif text:
        yield Part(role, "text", text)
    for call in message.get("tool_calls") or []:
        tool = call[call["type"]]
        yield Part(role, "call", f"{tool['name']} {tool[INPUT_FIELDS[call['type']]]}", call["id"])


def body(reply: Reply, request: Json) -> Json:
    message: Json = {"role": "assistant", "content": None, "refusal": None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking  # As self-hosted servers send it.
    if reply.text or not reply.calls:
        message["refusal" if reply.stop == "refusal" else "content"] = reply.text
    if reply.calls:
        message["tool_calls"] = [_tool_call(call) for call in reply.calls]
    stop = reply.stop or ("tool_calls" if reply.calls else "stop")
    finish_reason = FINISH_REASONS.get(stop, stop)
    return {
        "id": new_id("chatcmpl"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def _tool_call(call: Call) -> Json:
    if isinstance(call.input, str):
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.input}}
    function = {"name": call.name, "arguments": json.dumps(call.input)}
    return {"id": call.id, "type": "function", "function": function}


def stream(reply: Reply, request: Json) -> list[bytes]:
    completion = body(reply, request)
    usage, [choice] = completion.pop("usage"), completion.pop("choices")
    completion["object"] = "chat.completion.chunk"

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return completion | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    chunks = [*map(chunk, _deltas(choice["message"])), chunk({}, choice["finish_reason"])]
    if (request.get("stream_options") or {}).get("include_usage"):
        chunks = [c | {"usage": None} for c in chunks] + [completion | {"choices": [], "usage": usage}]
    return [*map(sse.data, chunks), b"data: [DONE]\n\n"]


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if message["content"] is None else "", "refusal": None}
    for field in ("reasoning_content", "content", "refusal"):
        yield from ({field: piece} for piece in pieces(message.get(field) or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        kind, field = call["type"], INPUT_FIELDS[call["type"]]
        yield {"tool_calls": [{"index": index, **call, kind: call[kind] | {field: ""}}]}
        yield from ({"tool_calls": [{"index": index, kind: {field: p}}]} for p in pieces(call[kind][field]))


def error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
