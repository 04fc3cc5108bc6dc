"""The client's side of each protocol: how to write a request and read the reply."""

import json

from advisor_gate.scripted.turns import Call, blocks, text_of

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


class Messages:
    session_header = "x-claude-code-session-id"

    def tool(self):
        return {"name": "bash", "input_schema": SCHEMA}

    def headers(self, key):
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def request(self, history, stream):
        # Like real clients, mark the newest message for the cache, and only in this request.
        *earlier, newest = history
        *content, last = blocks(newest["content"])
        marked = newest | {"content": [*content, last | {"cache_control": {"type": "ephemeral"}}]}
        return {"messages": [*earlier, marked], "max_tokens": 1024}

    def results(self, pairs):
        content = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in pairs]
        return [{"role": "user", "content": content}]

    def assemble(self, events):
        message, inputs = {}, {}
        for event in events:
            match event:
                case {"type": "message_start"}:
                    message = event["message"] | {"content": []}
                case {"type": "content_block_start"}:
                    message["content"].append(dict(event["content_block"]))
                case {"delta": {"partial_json": fragment}, "index": index}:
                    inputs[index] = inputs.get(index, "") + fragment
                case {"type": "content_block_delta", "delta": delta, "index": index}:
                    _append(message["content"][index], delta, ("text", "thinking", "signature"))
                case {"type": "message_delta"}:
                    message |= event["delta"] | {"usage": message["usage"] | event["usage"]}
                case {"type": "message_stop"}:
                    for index, text in inputs.items():
                        message["content"][index]["input"] = json.loads(text or "{}")
                    return message
        return None

    def read(self, body):
        content = body["content"]
        calls = [Call(b["name"], b["input"], b["id"]) for b in content if b["type"] == "tool_use"]
        return text_of(content), calls, [{"role": "assistant", "content": content}]


class OpenAI:
    session_header = "session-id"

    def headers(self, key):
        return {"authorization": f"Bearer {key}"}


class Chat(OpenAI):
    def tool(self):
        return {"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}

    def request(self, history, stream):
        return {"messages": history} | ({"stream_options": {"include_usage": True}} if stream else {})

    def results(self, pairs):
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in pairs]

    def assemble(self, events):
        if events[-1:] != ["[DONE]"] or any("error" in event for event in events):
            return None
        body, message, calls, finish_reason = {}, {"role": "assistant", "content": None}, {}, None
        for chunk in events[:-1]:
            body |= chunk
            for choice in chunk["choices"]:
                finish_reason = choice["finish_reason"] or finish_reason
                _append(message, choice["delta"], ("content", "refusal", "reasoning_content"))
                for delta in choice["delta"].get("tool_calls", []):
                    kind = "custom" if "custom" in delta else "function"
                    call = calls.setdefault(delta["index"], {"id": delta.get("id"), "type": kind, kind: {}})
                    _append(call[kind], delta[kind], ("name", "arguments", "input"))
        if calls:
            message["tool_calls"] = list(calls.values())
        return body | {"choices": [{"message": message, "finish_reason": finish_reason}]}

    def read(self, body):
        message = body["choices"][0]["message"]
        calls = [_call(call[call["type"]], call["id"]) for call in message.get("tool_calls", [])]
        return message["content"] or message.get("refusal") or "", calls, [message]


class Responses(OpenAI):
    def tool(self):
        return {"type": "function", "name": "bash", "parameters": SCHEMA}

    def request(self, history, stream):
        return {"input": history, "store": False}

    def results(self, pairs):
        kinds = {dict: "function_call_output", str: "custom_tool_call_output"}
        return [{"type": kinds[type(call.input)], "call_id": call.id, "output": text} for call, text in pairs]

    def assemble(self, events):
        ends = ("response.completed", "response.incomplete")
        return next((event["response"] for event in events if event["type"] in ends), None)

    def read(self, body):
        output = body["output"]
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        calls = [_call(item, item["call_id"]) for item in output if "call_id" in item]
        return "".join(part.get("text") or part.get("refusal", "") for part in parts), calls, output


def _append(target, delta, fields):
    for field in fields:
        if delta.get(field) is not None:
            target[field] = (target.get(field) or "") + delta[field]


def _call(tool, call_id):
    return Call(tool["name"], tool["input"] if "input" in tool else json.loads(tool["arguments"]), call_id)


DIALECTS = {"anthropic": Messages(), "chat": Chat(), "responses": Responses()}
