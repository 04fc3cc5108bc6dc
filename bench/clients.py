"""A conversation as real clients send it: their paths, headers and key order, in each protocol.

"Agent" styles imitate Claude Code on Messages and Codex on Responses; the others imitate the official SDKs.
"""

import json
import secrets
from collections.abc import Iterator
from typing import Literal

from advisor_gate.scripted.turns import Json
from advisor_gate.scripted.wires import WIRES
from bench.conversations import Call, Conversation, Step, Style

Protocol = Literal["anthropic", "chat", "responses"]

MODEL = "gated"
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM demands a strong one; the gates ignore it.
_CACHED = {"cache_control": {"type": "ephemeral"}}


def path(protocol: Protocol, style: Style) -> str:
    return WIRES[protocol].PATH + ("?beta=true" if protocol == "anthropic" and style.client != "sdk" else "")


def headers(protocol: Protocol, style: Style, session: str) -> dict[str, str]:
    sent = {
        "accept": "application/json",
        "accept-encoding": "gzip, deflate",
        "content-type": "application/json",
        "user-agent": "Anthropic/Python 2.25.0" if protocol == "anthropic" else "OpenAI/Python 3.77.0",
        "x-stainless-arch": "x64",
        "x-stainless-lang": "python" if style.client == "sdk" else "js",
        "x-stainless-os": "Linux",
        "x-stainless-retry-count": "0",
        "x-stainless-timeout": "600",
    }
    if protocol != "anthropic":
        return sent | {"authorization": f"Bearer {KEY}", "session-id": session}
    sent |= {"x-api-key": KEY, "anthropic-version": "2023-06-01"}
    if style.client == "sdk":
        return sent | {"x-session-id": session}
    sent |= {
        "accept-encoding": "gzip, deflate, br, zstd",
        "anthropic-beta": "claude-code-20250219,context-management-2025-06-27",
        "anthropic-dangerous-direct-browser-access": "true",
        "user-agent": "claude-cli/2.1.358 (external, cli)",
        "x-app": "cli",
        "x-claude-code-session-id": session,
    }
    if style.client == "agent with hints":
        sent |= {"x-claude-code-request-class": "main", "x-claude-code-prompt-id": session}
    return sent


def request(protocol: Protocol, conversation: Conversation) -> Json:
    return {"anthropic": _messages, "chat": _chat, "responses": _responses}[protocol](conversation)


def body(protocol: Protocol, conversation: Conversation) -> bytes:
    escape = conversation.style.ascii_json
    return json.dumps(request(protocol, conversation), ensure_ascii=escape, separators=(",", ":")).encode()


def _arguments(call: Call) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def _messages(conversation: Conversation) -> Json:
    messages: list[Json] = [{"role": "user", "content": conversation.task}]
    for step in conversation.steps:
        messages.append({"role": "assistant", "content": list(_blocks(step))})
        messages.append({"role": "user", "content": [_tool_result(call) for call in step.calls]})
    tools = [
        {"name": t.name, "description": t.description, "input_schema": t.schema} for t in conversation.tools
    ]
    if conversation.style.client == "sdk":
        start = {"max_tokens": 8192, "messages": messages, "model": MODEL}
        return start | {"stream": True, "system": conversation.system, "tools": tools}
    reminder = (
        f"<system-reminder>\n{conversation.system[: len(conversation.system) // 3]}\n</system-reminder>"
    )
    messages[0]["content"] = [{"type": "text", "text": text} for text in (reminder, conversation.task)]
    messages[-1]["content"][-1] |= _CACHED
    return {
        "model": MODEL,
        "messages": messages,
        "system": [
            {"type": "text", "text": text} | _CACHED for text in ("You write code.", conversation.system)
        ],
        "tools": tools,
        "metadata": {"user_id": json.dumps({"device_id": "5e" * 32})},
        "max_tokens": 32000,
        "thinking": {"type": "adaptive"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "high"},
        "stream": True,
    }


def _blocks(step: Step) -> Iterator[Json]:
    if step.thinking:
        yield {"type": "thinking", "thinking": step.thinking, "signature": step.signature}
    yield {"type": "text", "text": step.text}
    for call in step.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}


def _tool_result(call: Call) -> Json:
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": call.image}}
    content = [{"type": "text", "text": call.result}, image] if call.image else call.result
    return {"tool_use_id": call.id, "type": "tool_result", "content": content}


def _chat(conversation: Conversation) -> Json:
    messages: list[Json] = [
        {"role": "system", "content": conversation.system},
        {"role": "user", "content": conversation.task},
    ]
    for step in conversation.steps:
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.tool, "arguments": _arguments(call)},
            }
            for call in step.calls
        ]
        messages.append({"role": "assistant", "content": step.text, "tool_calls": calls})
        messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in step.calls]
        messages += [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
            for url in _image_urls(step)
        ]
    return {
        "messages": messages,
        "model": MODEL,
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": function} for function in _functions(conversation)],
    }


def _responses(conversation: Conversation) -> Json:
    items = [_message("user", {"type": "input_text", "text": conversation.task})]
    for step in conversation.steps:
        if step.thinking:
            summary = [{"type": "summary_text", "text": step.thinking}]
            items.append({"type": "reasoning", "summary": summary, "encrypted_content": step.signature})
        items.append(_message("assistant", {"type": "output_text", "text": step.text}))
        items += [
            {"type": "function_call", "name": call.tool, "arguments": _arguments(call), "call_id": call.id}
            for call in step.calls
        ]
        items += [{"type": "function_call_output", "call_id": c.id, "output": c.result} for c in step.calls]
        items += [_message("user", {"type": "input_image", "image_url": url}) for url in _image_urls(step)]
    return {
        "model": MODEL,
        "instructions": conversation.system,
        "input": items,
        "tools": [{"type": "function", "strict": False} | function for function in _functions(conversation)],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "store": False,
        "stream": True,
        "include": ["reasoning.encrypted_content"],
    }


def _message(role: str, part: Json) -> Json:
    return {"type": "message", "role": role, "content": [part]}


def _functions(conversation: Conversation) -> list[Json]:
    return [
        {"name": t.name, "description": t.description, "parameters": t.schema} for t in conversation.tools
    ]


def _image_urls(step: Step) -> list[str]:
    return [f"data:image/png;base64,{call.image}" for call in step.calls if call.image]
