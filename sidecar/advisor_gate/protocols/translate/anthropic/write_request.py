"""A request to a Messages provider."""

from base64 import b64decode

from msgspec import Raw

from advisor_gate.protocols.rawjson import ABSENT, Malformed
from advisor_gate.protocols.translate.arguments import as_object
from advisor_gate.protocols.translate.arrange import arranged
from advisor_gate.protocols.translate.form import (
    Call,
    Destination,
    Json,
    Media,
    Message,
    Part,
    Prompt,
    Result,
    Text,
    Thought,
    Untranslatable,
    given,
    items,
    portable,
)

# The API needs a limit. Every current Claude model allows this one.
DEFAULT_MAX_TOKENS = 32_000
# The user must speak first, and a last message of the assistant's would be continued, not answered.
_GO_ON = Message("user", [Text("Continue.")])
_CACHE = {"cache_control": {"type": "ephemeral"}}


def write_request(prompt: Prompt, to: Destination) -> Json:
    system, turns = arranged(prompt.messages, "anthropic")
    if not turns or turns[0].role != "user":
        turns.insert(0, _GO_ON)
    if turns[-1].role != "user":
        turns.append(_GO_ON)
    [final] = write_turn(turns[-1])
    tools = [
        given(
            name=tool.name,
            description=tool.description or None,
            input_schema=tool.schema,
            strict=tool.strict or None,
        )
        for tool in prompt.tools.offered.values()
    ]
    # OpenAI's clients count on a cache that needs no marks. A cache write costs extra, so only a
    # conversation that is likely to go on gets one.
    mark = _CACHE if tools or len(turns) > 1 else {}
    if isinstance(last := final["content"][-1], dict):
        last |= mark
    effort = {"none": None, "minimal": "low"}.get(prompt.effort or "none", prompt.effort)
    return given(
        model=to.model,
        max_tokens=prompt.max_tokens or DEFAULT_MAX_TOKENS,
        system=[{"type": "text", "text": system} | mark] if system else None,
        tools=tools or None,
        tool_choice=_choice(prompt) if tools else None,
        messages=[*items(turns[:-1], write_turn), final],
        # The API refuses to think when it must call a tool.
        thinking={"type": "adaptive"} if effort and prompt.choice != "required" else None,
        output_config=given(effort=effort, format=_format(prompt)) or None,
        temperature=prompt.temperature,
        top_p=prompt.top_p,
        stop_sequences=prompt.stop or None,
        stream=prompt.stream or None,
    )


def write_turn(turn: Message) -> list[Json]:
    return [{"role": turn.role, "content": list(map(_block, turn.parts))}]


def _choice(prompt: Prompt) -> Json | None:
    if prompt.choice == "none":
        return {"type": "none"}
    if prompt.choice is None and prompt.parallel is not False:
        return None
    return given(
        type="tool" if prompt.forced else "any" if prompt.choice == "required" else "auto",
        name=prompt.forced,
        disable_parallel_tool_use=prompt.parallel is False or None,
    )


def _format(prompt: Prompt) -> Json | None:
    if prompt.format is None:
        return None
    if prompt.format.schema == ABSENT:
        raise Untranslatable("the output format `json_object` (use `json_schema`)")
    return {"type": "json_schema", "schema": prompt.format.schema}


def _block(part: Part) -> object:
    if type(part) is Text:
        return {"type": "text", "text": part.text}
    if type(part) is Call:
        arguments = as_object(part.arguments)
        return {"type": "tool_use", "id": portable(part.id), "name": part.name, "input": arguments}
    if type(part) is Result:
        block = {"type": "tool_result", "tool_use_id": portable(part.id), "content": _content(part)}
        return block | {"is_error": True} if part.failed else block
    if isinstance(part, Thought):
        return part.native
    assert isinstance(part, Media)
    if part.kind == "image":
        return {"type": "image", "source": _source(part)}
    return given(type="document", source=_source(part), title=part.name)


def _content(result: Result) -> object:
    if isinstance(result.content, Raw):
        return result.content
    return [_block(part) for part in result.content if type(part) is not Text or part.text.strip()] or ""


def _source(media: Media) -> Json:
    if not media.url.startswith("data:"):
        return {"type": "url", "url": media.url}
    head, _, data = media.url.partition(",")
    media_type = head[5:].partition(";")[0]
    if not head.endswith(";base64"):
        raise Untranslatable("a `data:` URL that is not in base64")
    if media.kind == "image" or media_type == "application/pdf":
        return {"type": "base64", "media_type": media_type, "data": data}
    if not media_type.startswith("text/"):
        raise Untranslatable(f"a file of type `{media_type[:100]}`")
    try:
        return {"type": "text", "media_type": "text/plain", "data": b64decode(data).decode("utf-8-sig")}
    except ValueError:
        raise Malformed("a text file is not UTF-8 in base64") from None
