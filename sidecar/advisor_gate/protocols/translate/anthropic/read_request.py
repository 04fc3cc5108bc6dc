"""A Messages client's request."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from advisor_gate.protocols.rawjson import ABSENT
from advisor_gate.protocols.request import Request
from advisor_gate.protocols.translate import seal
from advisor_gate.protocols.translate.form import (
    Call,
    Format,
    Known,
    Media,
    Message,
    Part,
    Prompt,
    Result,
    Role,
    Text,
    Toolbox,
    Untranslatable,
    is_string,
    read,
    read_options,
    unknown,
)

DROPPED = (
    *("metadata", "service_tier", "speed", "cache_control", "context_management", "diagnostics"),
    *("safeguards", "fallback_credit_token", "top_k"),
)
# Claude Code's first system block is for Anthropic's billing. It varies, and would spoil a prompt cache.
_BILLING = "x-anthropic-billing-header:"
_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}


class _Tool(Struct, gc=False):
    type: str | None = None
    name: str = ""
    description: str | None = None
    input_schema: Raw = ABSENT
    input_examples: Raw = ABSENT
    strict: bool | None = None
    definition: "_Tool | None" = None


class _Source(Struct, gc=False):
    type: str = ""
    media_type: str = ""
    data: str = ""
    url: str = ""
    content: Raw = ABSENT


class _Block(Struct, gc=False):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Raw = ABSENT
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Raw = ABSENT
    source: _Source | str | None = None
    signature: str | None = None
    title: str | None = None
    context: str | None = None
    tool_name: str = ""
    tool: _Tool | None = None


class _Message(Struct, gc=False):
    role: Role
    content: str | list[_Block] = ""
    clear_at: str | None = None


class _Choice(Struct):
    type: str
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Thinking(Struct):
    type: str = "disabled"
    budget_tokens: int | None = None


class _Format(Struct):
    schema: Raw


class _Output(Struct):
    effort: str | None = None
    format: _Format | None = None


class _Options(Struct):
    system: str | list[_Block] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    thinking: _Thinking | None = None
    output_config: _Output | None = None
    output_format: _Format | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop_sequences: list[str] | None = None


_OPTIONS, _MESSAGES = Decoder(_Options), Decoder(list[_Message])
_CONTENT: Decoder[str | list[_Block] | None] = Decoder(str | list[_Block] | None)


def read_request(request: Request, messages: Raw) -> Prompt:
    options = read_options(request, _OPTIONS, ("model", "stream", "messages", *DROPPED))
    output = options.output_config or _Output()
    prompt = Prompt(
        effort=_effort(options.thinking, output.effort),
        max_tokens=options.max_tokens,
        temperature=options.temperature,
        top_p=options.top_p,
        stop=options.stop_sequences or [],
        stream=request.stream,
    )
    if wanted := output.format or options.output_format:
        prompt.format = Format(wanted.schema, strict=True)
    for tool in options.tools or ():
        _offer(prompt.tools, tool)
    if choice := options.tool_choice:
        if choice.type not in _CHOICES:
            raise unknown("a tool choice", choice.type)
        prompt.choice = _CHOICES[choice.type]
        prompt.forced = prompt.tools.name(choice.name) if choice.type == "tool" else None
        prompt.parallel = False if choice.disable_parallel_tool_use else None

    system = options.system or []
    blocks = [_Block("text", system)] if isinstance(system, str) else system
    opening: list[Part] = [Text(_without_billing(block.text)) for block in blocks]
    said = read(_MESSAGES, messages, "a message")
    if said and said[-1].role == "assistant" and said[-1].content:
        raise Untranslatable("a prefill (a last message that is the assistant's)")
    last_user = max((at for at, message in enumerate(said) if message.role == "user"), default=0)
    removed: set[str] = set()
    prompt.messages = [Message("system", opening)] + [
        Message(message.role, [])
        if message.clear_at == "next_user_message" and at <= last_user
        else Message(message.role, _parts(message.content, prompt.tools, removed))
        for at, message in enumerate(said)
    ]
    prompt.tools.keep_only(prompt.tools.offered.keys() - removed)
    return prompt


def _without_billing(text: str) -> str:
    return text.partition("\n")[2] if text.startswith(_BILLING) else text


def _effort(thinking: _Thinking | None, effort: str | None) -> str | None:
    if thinking and thinking.type == "disabled":
        return None
    if effort or not thinking:
        return effort
    budget = thinking.budget_tokens
    return "high" if budget is None or budget >= 16_000 else "medium" if budget >= 4000 else "low"


def _offer(tools: Toolbox, tool: _Tool) -> None:
    if (tool.type or "").startswith("tool_search_tool"):
        return  # every deferred tool is offered, which leaves nothing to search for
    if tool.type not in (None, "custom"):
        raise unknown("a tool", tool.type)
    description = tool.description or ""
    if tool.input_examples != ABSENT:
        description += f"\n\nExamples of input: {str(tool.input_examples, 'utf-8')}"
    tools.offer(Known(tool.name), description, tool.input_schema, tool.strict)


def _parts(content: str | list[_Block], tools: Toolbox, removed: set[str]) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Part] = []
    for block in content:
        if block.type == "text":
            parts.append(Text(block.text))
        elif block.type == "tool_use":
            is_object = memoryview(block.input)[0] == ord("{")
            parts.append(Call(block.id, tools.name(block.name), block.input if is_object else "{}"))
        elif block.type == "tool_result":
            result = block.content if is_string(block.content) else _shown_all(block.content)
            parts.append(Result(block.tool_use_id, result, bool(block.is_error)))
        elif block.type in ("thinking", "redacted_thinking"):
            parts += seal.opened(block.signature)[1]
        elif block.type in ("tool_addition", "tool_removal") and block.tool:
            tools.amended = True
            if block.tool.definition:
                _offer(tools, block.tool.definition)
            name = tools.name((block.tool.definition or block.tool).name)
            (removed.add if block.type == "tool_removal" else removed.discard)(name)
        else:
            parts += _shown(block)
    return parts


def _shown_all(given: Raw) -> list[Text | Media]:
    content = read(_CONTENT, given, "a block's `content`")
    if isinstance(content, list):
        return [part for block in content for part in _shown(block)]
    return [Text(content or "")]


def _shown(block: _Block) -> list[Text | Media]:
    source = block.source
    if block.type == "text":
        return [Text(block.text)]
    if block.type == "tool_reference":
        return [Text(f"The tool {block.tool_name} is now available.")]
    if block.type == "compaction":
        return _shown_all(block.content)
    if block.type == "search_result":
        return [Text(f"{block.title} ({source})"), *_shown_all(block.content)]
    if block.type not in ("image", "document") or not isinstance(source, _Source):
        raise unknown("a content block", block.type)
    context: list[Text | Media] = [Text(block.context)] if block.context else []
    if source.type in ("text", "content"):
        return [Text(block.title or ""), *context, Text(source.data), *_shown_all(source.content)]
    if source.type not in ("base64", "url"):
        raise unknown(f"the {block.type}'s source", source.type)
    url = source.url or f"data:{source.media_type};base64,{source.data}"
    return [*context, Media("image" if block.type == "image" else "file", url, block.title)]
