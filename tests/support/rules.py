"""What the real APIs refuse, so that a request that the gate builds wrongly fails here too."""

import hashlib
from itertools import pairwise

from advisor_gate.scripted import responses
from advisor_gate.scripted.turns import blocks


def signature(earlier, thinking):
    """Covers the thinking and every earlier part of the history, as on the newest models."""
    return hashlib.sha256(ascii((earlier, thinking)).encode()).hexdigest()


def faults(protocol, body, history):
    return [*_pairing(history), *_signatures(history), *OWN_RULES[protocol](body)]


def _pairing(history):
    waiting, seen, answering = set(), set(), False
    for part in history:
        if part.kind == "result":
            if part.id not in waiting:
                yield f"tool result {part.id} answers no call of the turn before"
            waiting.discard(part.id)
        elif waiting and (answering or part.role != "assistant"):
            break
        elif part.kind == "call":
            if part.id in seen:
                yield f"tool call id {part.id} is used twice"
            waiting.add(part.id)
            seen.add(part.id)
        answering = part.kind == "result"
    if waiting:
        yield f"tool calls {sorted(waiting)} have no result directly after them"


def _signatures(history):
    for index, part in enumerate(history):
        if part.kind == "thinking" and part.id != signature(history[:index], part.text):
            yield f"the signature of thinking {part.text!r} does not match the history before it"


def _messages(body):
    messages = body["messages"]
    if not messages or messages[0]["role"] != "user":
        yield "the first message must be the user's"
    for index, message in enumerate(messages):
        role, content = message["role"], blocks(message["content"])
        if role not in ("user", "assistant", "system"):
            yield f"messages.{index}: unknown role {role}"
        if not content and not (role == "assistant" and message is messages[-1]):
            yield f"messages.{index}: empty content"
        if any(block["type"] == "text" and not block["text"].strip() for block in content):
            yield f"messages.{index}: empty text block"
        if role == "assistant" and content and content[-1]["type"] == "thinking":
            yield f"messages.{index}: the final block of an assistant message cannot be thinking"
        served = {b["tool_use_id"] for b in content if b["type"].endswith("_tool_result")}
        used = {b["id"] for b in content if b["type"] in ("server_tool_use", "mcp_tool_use")}
        if served != used and message is not messages[-1]:
            yield f"messages.{index}: a server tool's call and result must stay together"
    for message, following in pairwise(messages):
        if message["role"] == "system" and following["role"] == "user":
            yield "a system message must end the request or precede an assistant message"
    marked = [*body.get("tools", []), *blocks(body.get("system"))]
    marked += [block for message in messages for block in blocks(message["content"])]
    if sum("cache_control" in block for block in [body, *marked]) > 4:
        yield "at most four blocks may have cache_control"


def _chat(body):
    for index, message in enumerate(body["messages"]):
        if message["role"] not in ("system", "developer", "user", "assistant", "tool"):
            yield f"messages.{index}: unknown role {message['role']}"
        if message.get("tool_calls") == []:
            yield f"messages.{index}: empty tool_calls"
        if message["role"] != "tool" and not any(map(message.get, ("content", "tool_calls", "refusal"))):
            yield f"messages.{index}: empty content"
    if body.get("stream_options") and not body.get("stream"):
        yield "stream_options needs stream"


def _responses(body):
    items = responses.items(body)
    for index, (item, following) in enumerate(pairwise([*items, {}])):
        if item.get("type") == "reasoning" and following.get("role", "assistant") != "assistant":
            yield f"input.{index}: a reasoning item needs the item that followed it"
        if item.get("type", "message") != "message":
            continue
        if not item["content"]:
            yield f"input.{index}: empty content"
        allowed = ("output_text", "refusal") if item["role"] == "assistant" else ("input_",)
        if isinstance(item["content"], list) and not all(
            p["type"].startswith(allowed) for p in item["content"]
        ):
            yield f"input.{index}: wrong content type for the role {item['role']}"


OWN_RULES = {"anthropic": _messages, "chat": _chat, "responses": _responses}
