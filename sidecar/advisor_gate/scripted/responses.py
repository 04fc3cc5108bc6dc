"""The model's side of OpenAI Responses."""

import json
import time
from collections.abc import Iterator

from advisor_gate.scripted import chat, sse
from advisor_gate.scripted.turns import Call, Json, Part, Reply, new_id, pieces, text_of

PATH = "/v1/responses"
error = chat.error


def items(request: Json) -> list[Json]:
    given = request["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def history(request: Json) -> list[Part]:
    return [_part(item) for item in items(request)]


def _part(item: Json) -> Part:
    match item.get("type", "message"):
        case "message":
            return Part(item["role"], "text", text_of(item["content"]))
        case "reasoning":
            return Part(
                "assistant", "thinking", text_of(item["summary"]), item.get("encrypted_content") or ""
            )
        case "function_call":
            return Part("assistant", "call", f"{item['name']} {item['arguments']}", item["call_id"])
        case "custom_tool_call":
            return Part("assistant", "call", f"{item['name']} {item['input']}", item["call_id"])
        case "function_call_output" | "custom_tool_call_output":
            return Part("tool", "result", text_of(item["output"]), item["call_id"])
    return Part("assistant", "other", item["type"])


def body(reply: Reply, request: Json) -> Json:
    cut_short = reply.stop not in (None, "refusal")
    reason = "max_output_tokens" if reply.stop == "max_tokens" else reply.stop
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "status": "incomplete" if cut_short else "completed",
        "error": None,
        "incomplete_details": {"reason": reason} if cut_short else None,
        "model": request["model"],
        "output": list(_output(reply)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.get("tools", []),
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def _output(reply: Reply) -> Iterator[Json]:
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        yield {
            "id": new_id("rs"),
            "type": "reasoning",
            "summary": summary,
            "encrypted_content": reply.signature,
        }
    yield from reply.native
    if reply.text:
        part: Json = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        if reply.stop == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        yield {
            "id": new_id("msg"),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [part],
        }
    yield from map(_tool_call, reply.calls)


def _tool_call(call: Call) -> Json:
    item = {"status": "completed", "call_id": call.id, "name": call.name}
    if isinstance(call.input, str):
        return {"id": new_id("ctc"), "type": "custom_tool_call", **item, "input": call.input}
    return {"id": new_id("fc"), "type": "function_call", **item, "arguments": json.dumps(call.input)}


def stream(reply: Reply, request: Json) -> list[bytes]:
    return [
        sse.named({"type": f"response.{name}", "sequence_number": number, **fields})
        for number, (name, fields) in enumerate(_events(body(reply, request)))
    ]


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    unfinished: Json = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    opening = response | unfinished
    yield "created", {"response": opening}
    yield "in_progress", {"response": opening}
    for index, item in enumerate(response["output"]):
        blank, steps = _steps(item)
        started = item | blank | ({"status": "in_progress"} if "status" in item else {})
        yield "output_item.added", {"output_index": index, "item": started}
        for name, fields in steps:
            yield name, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _steps(item: Json) -> tuple[Json, list[tuple[str, Json]]]:
    """The fields that an item starts without, and the events that fill them."""
    match item:
        case {"type": "message", "content": [{"type": "refusal"} as part]}:
            return {"content": []}, _part_steps("content_part", "refusal", part, "refusal", content_index=0)
        case {"type": "message", "content": [part]}:
            steps = _part_steps("content_part", "output_text", part, "text", content_index=0, logprobs=[])
            return {"content": []}, steps
        case {"type": "reasoning", "summary": [part]}:
            steps = _part_steps(
                "reasoning_summary_part", "reasoning_summary_text", part, "text", summary_index=0
            )
            return {"summary": []}, steps
        case {"type": "function_call"}:
            return {"arguments": ""}, _text_steps("function_call_arguments", item, "arguments")
        case {"type": "custom_tool_call"}:
            return {"input": ""}, _text_steps("custom_tool_call_input", item, "input")
    return {}, []


def _part_steps(name: str, text_name: str, part: Json, field: str, **place: object) -> list[tuple[str, Json]]:
    steps = [
        (f"{name}.added", {"part": part | {field: ""}}),
        *_text_steps(text_name, part, field),
        (f"{name}.done", {"part": part}),
    ]
    return [(step, place | fields) for step, fields in steps]


def _text_steps(name: str, holder: Json, field: str) -> list[tuple[str, Json]]:
    deltas = [(f"{name}.delta", {"delta": piece}) for piece in pieces(holder[field])]
    return [*deltas, (f"{name}.done", {field: holder[field]})]
