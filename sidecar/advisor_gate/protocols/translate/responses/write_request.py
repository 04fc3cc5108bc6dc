"""A request to a Responses provider, which is asked to keep nothing."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Raw

from advisor_gate.protocols.rawjson import ABSENT
from advisor_gate.protocols.translate import openai
from advisor_gate.protocols.translate.arguments import as_text, can_be_strict
from advisor_gate.protocols.translate.arrange import arranged
from advisor_gate.protocols.translate.form import (
    Call,
    Destination,
    Json,
    Media,
    Message,
    Prompt,
    Result,
    Text,
    Thought,
    Untranslatable,
    given,
    items,
    portable,
    text_of,
)

_FEWEST_TOKENS = 16  # the API refuses a lower limit, and clients probe a model with a limit of 1


def write_request(prompt: Prompt, to: Destination) -> Json:
    system, turns = arranged(prompt.messages, "responses")
    tools = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema,
            "strict": tool.strict and can_be_strict(tool.schema),  # left out, it would mean true
        }
        for tool in prompt.tools.offered.values()
    ]
    choice = {"type": "function", "name": prompt.forced} if prompt.forced else prompt.choice
    return given(
        model=to.model,
        instructions=system or None,
        tools=tools or None,
        tool_choice=choice if tools else None,
        input=items(turns, write_turn),
        text=_text(prompt),
        reasoning={"effort": prompt.effort} if prompt.effort else None,
        include=["reasoning.encrypted_content"] if prompt.effort else None,
        max_output_tokens=prompt.max_tokens and max(prompt.max_tokens, _FEWEST_TOKENS),
        prompt_cache_key=prompt.cache_key,
        store=False,
        **openai.shared_fields(prompt),
    )


def _text(prompt: Prompt) -> Json | None:
    if prompt.format is None:
        return None
    if prompt.format.schema == ABSENT:
        return {"format": {"type": "json_object"}}
    return {"format": {"type": "json_schema", **openai.schema_fields(prompt.format)}}


def write_turn(turn: Message) -> Iterator[object]:
    for is_shown, run in groupby(turn.parts, lambda part: isinstance(part, Text | Media)):
        if is_shown:
            yield _message(turn.role, [part for part in run if isinstance(part, Text | Media)])
            continue
        for part in run:
            if isinstance(part, Thought):
                yield part.native
            elif isinstance(part, Call):
                arguments = as_text(part.arguments)
                call = {"call_id": portable(part.id), "name": part.name, "arguments": arguments}
                yield {"type": "function_call", **call}
            elif isinstance(part, Result):
                yield {"type": "function_call_output", "call_id": portable(part.id), "output": _output(part)}


def _message(role: str, parts: list[Text | Media]) -> Json:
    if role != "assistant":
        return {"type": "message", "role": role, "content": list(map(_shown, parts))}
    if any(type(part) is Media for part in parts):
        raise Untranslatable("an image or file in a message of the assistant's")
    return {"type": "message", "role": role, "content": text_of(parts)}


def _output(result: Result) -> str | Raw | list[Json]:
    if not result.media:
        return openai.result_text(result)
    return list(map(_shown, [Text("Error:")] * result.failed + result.parts))


def _shown(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}
    if not part.url.startswith("data:"):
        return {"type": "input_file", "file_url": part.url}
    return {"type": "input_file", "filename": part.name or "document.pdf", "file_data": part.url}
