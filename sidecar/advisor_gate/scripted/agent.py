"""A tiny Messages agent that works on the story's task. Its files exist only in memory."""

import uuid
from collections.abc import Callable

import aiohttp

from advisor_gate.scripted import story
from advisor_gate.scripted.turns import Json, text_of

MAX_TURNS = 12


class AgentError(Exception):
    pass


def _tool(name: str, description: str, *fields: str) -> Json:
    schema = {"type": "object", "properties": {f: {"type": "string"} for f in fields}, "required": fields}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    _tool("search", "List the files that contain a text.", "text"),
    _tool("replace", "Replace a text in one file.", "path", "old", "new"),
]


def use_tool(files: dict[str, str], call: Json) -> str:
    match call["name"], call["input"]:
        case "search", {"text": str(text)}:
            return "\n".join(path for path in files if text in files[path]) or story.NO_MATCHES
        case "replace", {"path": str(path), "old": str(old), "new": str(new)} if path in files:
            files[path] = files[path].replace(old, new)
            return files[path]
    return "no such tool or file"


async def work(base_url: str, model: str, key: str, show: Callable[[str, str], None]) -> str:
    """Returns the final answer. `show` hears all that the agent sees, as a label and a line."""
    files = dict(story.FILES)
    messages: list[Json] = [{"role": "user", "content": story.TASK}]
    request = {"model": model, "max_tokens": 1024, "tools": TOOLS, "messages": messages}
    headers = {"x-api-key": key, "anthropic-version": "2023-06-01", "x-session-id": str(uuid.uuid4())}
    show("task", story.TASK)
    async with aiohttp.ClientSession(headers=headers) as http:
        for _ in range(MAX_TURNS):
            content, source = await _ask(http, f"{base_url.rstrip('/')}/v1/messages", request)
            results = []
            for call in (block for block in content if block["type"] == "tool_use"):
                output = use_tool(files, call)
                results.append({"type": "tool_result", "tool_use_id": call["id"], "content": output})
                arguments = ", ".join(map(str, call["input"].values()))
                show("tool", f"{call['name']}({arguments}) -> {output}  [{source}]")
            if not results:
                show("answer", f"{text_of(content)}  [{source}]")
                return text_of(content)
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    raise AgentError(f"the model gave no final answer in {MAX_TURNS} turns")


async def _ask(http: aiohttp.ClientSession, url: str, request: Json) -> tuple[list[Json], str]:
    """The model's turn, and how the gate says it came to be served."""
    try:
        async with http.post(url, json=request) as response:
            if response.status != 200:
                raise AgentError(f"{url} answered {response.status}: {await response.text()}")
            message = await response.json()
            return message["content"], response.headers.get("x-gateway-route-source", "ungated")
    except aiohttp.ClientError as error:
        raise AgentError(f"no answer from {url}: {error}") from error
