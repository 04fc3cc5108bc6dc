"""The slow and obvious way to read a reply, sharing no code with the gate."""

import json
import re

from tests.support.dialects import DIALECTS


def events(stream):
    """The name and data of each event, by the algorithm in the HTML standard."""
    *lines, _unfinished = re.split("\r\n|\r|\n", stream.decode("utf-8-sig", errors="replace"))
    found, name, data = [], "", []
    for line in lines:
        field, _, value = line.partition(":")
        if not line:
            if text := "\n".join(data):
                found.append((name, text if text == "[DONE]" else json.loads(text)))
            name, data = "", []
        elif field == "event":
            name = value.removeprefix(" ")
        elif field == "data":
            data.append(value.removeprefix(" "))
    return found


def whole(protocol, stream):
    return DIALECTS[protocol].assemble([data for _, data in events(stream)])


def decision(protocol, body):
    """Whether the turn called a tool, whether it was interrupted, and its input and output tokens."""
    usage = body["usage"]
    match protocol:
        case "anthropic":
            interrupted = body["stop_reason"] in ("max_tokens", "refusal")
        case "chat":
            [choice] = body["choices"]
            interrupted = choice["finish_reason"] == "length" or bool(choice["message"].get("refusal"))
            usage = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
        case "responses":
            parts = [part for item in body["output"] for part in item.get("content", [])]
            interrupted = body["status"] == "incomplete" or any(part["type"] == "refusal" for part in parts)
    _, calls, _ = DIALECTS[protocol].read(body)
    return bool(calls), interrupted, usage["input_tokens"], usage["output_tokens"]


def renamed(data, model):
    match data:
        case {"type": "message_start"}:
            return data | {"message": renamed(data["message"], model)}
        case {"response": response}:
            return data | {"response": renamed(response, model)}
        case {"model": _}:
            return data | {"model": model}
    return data
