"""A request to a Chat Completions provider, in the plain spelling that most servers take."""

from collections.abc import Iterable, Iterator

from msgspec.json import Decoder

from advisor_gate.protocols.chat import assembly
from advisor_gate.protocols.rawjson import ABSENT, decode_or
from advisor_gate.protocols.translate import openai
from advisor_gate.protocols.translate.adjustments import OTHER_LIMIT
from advisor_gate.protocols.translate.arguments import as_text, can_be_strict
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
    Tool,
    Untranslatable,
    given,
    items,
    portable,
    text_of,
)

REASONING_FIELDS = (
    *("reasoning_content", "reasoning", "reasoning_text", "reasoning_opaque"),
    *("reasoning_details", "thinking_blocks", "extra_content"),
)
# The key, in a thought, of what each call had in `extra_content`. Its other keys are the message's own.
CALL_EXTRAS = "calls"
_LONGEST_ID = 64
_THOUGHT = Decoder(Json)


def write_request(prompt: Prompt, to: Destination) -> Json:
    system, turns = arranged(prompt.messages, "chat")
    opening = [{"role": "system", "content": system}] if system else []
    tools = list(map(_tool, prompt.tools.offered.values()))
    choice = {"type": "function", "function": {"name": prompt.forced}} if prompt.forced else prompt.choice
    # OpenAI's reasoning models refuse the older name of the limit, and Ollama and DeepSeek ignore the newer.
    newer = to.host.endswith(("api.openai.com", ".azure.com")) != (OTHER_LIMIT in to.adjustments)
    return given(
        model=to.model,
        tools=tools or None,
        tool_choice=choice if tools else None,
        messages=[*opening, *items(turns, write_turn)],
        response_format=_format(prompt),
        reasoning_effort=prompt.effort,
        max_tokens=None if newer else prompt.max_tokens,
        max_completion_tokens=prompt.max_tokens if newer else None,
        stop=prompt.stop or None,
        stream_options={"include_usage": True} if prompt.stream else None,
        **openai.shared_fields(prompt),
    )


def write_turn(turn: Message) -> Iterable[Json]:
    return [_assistant(turn.parts)] if turn.role == "assistant" else _user(turn.parts)


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    strict = {"strict": True} if tool.strict and can_be_strict(tool.schema) else {}
    return {"type": "function", "function": function | strict}


def _format(prompt: Prompt) -> Json | None:
    if prompt.format is None:
        return None
    if prompt.format.schema == ABSENT:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": openai.schema_fields(prompt.format)}


def _id(call_id: str) -> str:
    # Some models read their own ids, such as `functions.bash:0`, so only the length is changed.
    return call_id if len(call_id) <= _LONGEST_ID else portable(call_id)


def _assistant(parts: list[Part]) -> Json:
    texts: list[str] = []
    calls: list[Json] = []
    thoughts: list[Json] = []
    for part in parts:
        if type(part) is Text:
            texts.append(part.text)
        elif type(part) is Call:
            function = {"name": part.name, "arguments": as_text(part.arguments)}
            calls.append({"id": _id(part.id), "type": "function", "function": function})
        elif type(part) is Thought:
            thoughts.append(decode_or(_THOUGHT, part.native, {}))
        else:
            raise Untranslatable("an image, file or result in a message of the assistant's")
    message: Json = {"role": "assistant", "content": "\n\n".join(texts) or None}
    if thoughts:
        _add_reasoning(message, calls, thoughts)
    if calls:
        message["tool_calls"] = calls
    return message


def _add_reasoning(message: Json, calls: list[Json], thoughts: list[Json]) -> None:
    own = [{name: thought[name] for name in REASONING_FIELDS if name in thought} for thought in thoughts]
    whole = own[0] if len(own) == 1 else assembly.message(own)
    message |= {name: whole[name] for name in REASONING_FIELDS if name in whole}
    extras: Json = {}
    for thought in thoughts:
        if isinstance(more := thought.get(CALL_EXTRAS), dict):
            extras |= more
    for place, call in enumerate(calls):
        call |= given(extra_content=extras.get(str(place)))


def _user(parts: list[Part]) -> Iterator[Json]:
    shown: list[Text | Media] = []
    for part in parts:
        if type(part) is Result:
            text = openai.result_text(part)
            if attached := part.media:
                # A tool message holds only text.
                shown += [Text(f"Attached to the result of call {_id(part.id)}:"), *attached]
                text = text or "See the attachment in the next message."
            yield {"role": "tool", "tool_call_id": _id(part.id), "content": text}
        elif isinstance(part, Text | Media):
            shown.append(part)
    if shown:
        plain = all(type(part) is Text for part in shown)
        yield {"role": "user", "content": text_of(shown) if plain else list(map(_shown, shown))}


def _shown(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.kind == "image":
        detail = "high" if part.detail == "original" else part.detail
        return {"type": "image_url", "image_url": given(url=part.url, detail=detail)}
    if not part.url.startswith("data:"):
        raise Untranslatable("a file given by its URL")
    return {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": part.url}}
