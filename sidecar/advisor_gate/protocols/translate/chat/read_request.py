"""A Chat Completions client's request."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from advisor_gate.protocols.base import SEAL
from advisor_gate.protocols.rawjson import ABSENT
from advisor_gate.protocols.request import Request
from advisor_gate.protocols.translate import arguments, openai, seal
from advisor_gate.protocols.translate.form import (
    Call,
    Known,
    Media,
    Message,
    Part,
    Prompt,
    Result,
    Text,
    Toolbox,
    Untranslatable,
    is_string,
    read,
    read_options,
    unknown,
)

DROPPED = (*openai.DROPPED, "seed", "frequency_penalty", "presence_penalty", "prediction", "verbosity")


class _Grammar(Struct):
    syntax: str | None = None
    definition: str | None = None
    grammar: "_Grammar | None" = None


class _Function(Struct, gc=False):
    """As a tool, a call and a choice have it."""

    name: str
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None
    format: _Grammar | None = None
    arguments: str | None = None
    input: str | None = None


class _Tool(Struct, gc=False):
    type: str = "function"
    id: str = ""
    function: _Function | None = None
    custom: _Function | None = None
    allowed_tools: "_Allowed | None" = None

    def inner(self, what: str) -> _Function:
        if found := self.function or self.custom:
            return found
        raise unknown(what, self.type)


class _Allowed(Struct):
    mode: str
    tools: list[_Tool]


class _Attachment(Struct, gc=False):
    url: str = ""
    detail: str | None = None
    file_data: str | None = None
    filename: str | None = None


class _Part(Struct, gc=False):
    type: str
    text: str = ""
    refusal: str = ""
    image_url: _Attachment | str | None = None
    file: _Attachment | None = None


class _Message(Struct, gc=False):
    role: str
    content: Raw = ABSENT
    refusal: str | None = None
    tool_call_id: str = ""
    tool_calls: list[_Tool] | None = None
    function_call: Raw = ABSENT
    audio: Raw = ABSENT


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Options(Struct):
    tools: list[_Tool] | None = None
    tool_choice: str | _Tool | None = None
    parallel_tool_calls: bool | None = None
    response_format: openai.GivenFormat | None = None
    reasoning_effort: str | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: str | list[str] | None = None
    prompt_cache_key: str | None = None
    stream_options: _StreamOptions | None = None
    n: int | None = None
    modalities: list[str] | None = None


_OPTIONS, _MESSAGES = Decoder(_Options), Decoder(list[_Message])
_CONTENT: Decoder[str | list[_Part] | None] = Decoder(str | list[_Part] | None)


def read_request(request: Request, messages: Raw) -> Prompt:
    options = read_options(request, _OPTIONS, ("model", "stream", "messages", *DROPPED))
    if options.n not in (None, 1):
        raise Untranslatable("an `n` other than 1")
    if options.modalities not in (None, ["text"]):
        raise Untranslatable("`modalities` other than text")
    prompt = Prompt(
        parallel=options.parallel_tool_calls,
        format=openai.read_format(options.response_format),
        effort=options.reasoning_effort,
        max_tokens=options.max_completion_tokens or options.max_tokens,
        temperature=options.temperature,
        top_p=options.top_p,
        stop=[options.stop] if isinstance(options.stop, str) else options.stop or [],
        cache_key=options.prompt_cache_key,
        stream=request.stream,
        streams_usage=bool(options.stream_options and options.stream_options.include_usage),
    )
    tools = prompt.tools
    for tool in options.tools or ():
        _offer(tools, tool)
    choice = options.tool_choice
    if not isinstance(choice, _Tool):
        prompt.choice = choice
    elif allowed := choice.allowed_tools:
        prompt.choice = allowed.mode
        tools.keep_only({tools.name(tool.inner("a tool").name) for tool in allowed.tools})
    else:
        prompt.choice, prompt.forced = "required", tools.name(choice.inner("a tool choice").name)
    prompt.messages = [_message(message, tools) for message in read(_MESSAGES, messages, "a message")]
    return prompt


def _offer(tools: Toolbox, tool: _Tool) -> None:
    inner = tool.inner("a tool")
    if tool.function:
        return tools.offer(Known(inner.name), inner.description, inner.parameters, inner.strict)
    rules = (inner.format and inner.format.grammar) or _Grammar()
    description = arguments.describe_custom(inner.description, rules.syntax, rules.definition)
    return tools.offer(Known(inner.name, shape="custom"), description, ABSENT)


def _message(said: _Message, tools: Toolbox) -> Message:
    if said.function_call != ABSENT or said.audio != ABSENT:
        raise Untranslatable("a message with `function_call` or `audio`")
    answered = said.tool_call_id.partition(SEAL)[0]
    if said.role == "tool" and is_string(said.content):
        return Message("user", [Result(answered, said.content)])
    content = read(_CONTENT, said.content, "a message's `content`") or said.refusal or ""
    shown = [Text(content)] if isinstance(content, str) else list(map(_shown, content))
    if said.role == "tool":
        return Message("user", [Result(answered, list(shown))])
    thoughts: list[Part] = []
    calls: list[Part] = []
    for call in said.tool_calls or ():
        inner, (call_id, carried) = call.inner("a tool call"), seal.opened(call.id)
        given = arguments.wrap(inner.input or "") if call.custom else inner.arguments or "{}"
        (calls if calls else thoughts).extend(carried)  # the first call's came before the text too
        calls.append(Call(call_id, tools.name(inner.name), given))
    return Message(openai.role(said.role), [*thoughts, *shown, *calls])


def _shown(part: _Part) -> Text | Media:
    if part.type in ("text", "refusal"):
        return Text(part.text or part.refusal)
    if image := part.image_url:
        image = _Attachment(image) if isinstance(image, str) else image
        return Media("image", image.url, detail=image.detail)
    if part.file is None:
        raise unknown("a content part", part.type)
    if not part.file.file_data:
        raise Untranslatable("a file given by `file_id`")
    return openai.inline_file(part.file.file_data, part.file.filename)
