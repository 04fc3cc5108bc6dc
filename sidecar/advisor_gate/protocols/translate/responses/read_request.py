"""A Responses client's request."""

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from advisor_gate.protocols.rawjson import ABSENT
from advisor_gate.protocols.request import Request
from advisor_gate.protocols.translate import arguments, openai, seal
from advisor_gate.protocols.translate.form import (
    Call,
    Known,
    Media,
    Message,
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

DROPPED = (
    *openai.DROPPED,
    "client_metadata",
    "include",
    "truncation",
    "context_management",
    "max_tool_calls",
)
_SEARCH = "tool_search"


class _Grammar(Struct):
    syntax: str | None = None
    definition: str | None = None


class _Tool(Struct, gc=False):
    """As a tool and a choice have it."""

    type: str
    name: str = ""
    namespace: str | None = None
    description: str | None = None
    parameters: Raw = ABSENT
    strict: bool | None = None
    format: _Grammar | None = None
    tools: "list[_Tool]" = []
    execution: str | None = None
    external_web_access: bool | None = None
    mode: str | None = None


class _Part(Struct, gc=False):
    type: str
    text: str = ""
    refusal: str = ""
    image_url: str | None = None
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None


class _Item(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    content: str | list[_Part] | None = None
    call_id: str | None = None
    name: str = ""
    namespace: str | None = None
    arguments: str | dict[str, Raw] | None = None
    input: str = ""
    output: Raw = ABSENT
    encrypted_content: str | None = None
    tools: Raw = ABSENT
    execution: str | None = None


class _Reasoning(Struct):
    effort: str | None = None


class _Text(Struct):
    format: openai.GivenFormat | None = None


class _Options(Struct):
    instructions: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | _Tool | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    prompt_cache_key: str | None = None


_OPTIONS, _ITEMS, _TOOLS = Decoder(_Options), Decoder(list[_Item]), Decoder(list[_Tool])
_OUTPUT: Decoder[str | list[_Part] | None] = Decoder(str | list[_Part] | None)


def read_request(request: Request, messages: Raw) -> Prompt:
    options = read_options(request, _OPTIONS, ("model", "stream", "input", *DROPPED))
    prompt = Prompt(
        messages=[Message("system", [Text(options.instructions or "")])],
        parallel=options.parallel_tool_calls,
        format=openai.read_format(options.text.format if options.text else None),
        effort=options.reasoning.effort if options.reasoning else None,
        max_tokens=options.max_output_tokens,
        temperature=options.temperature,
        top_p=options.top_p,
        cache_key=options.prompt_cache_key,
        stream=request.stream,
    )
    tools, is_codex = prompt.tools, request.has("client_metadata")
    for tool in options.tools or ():
        # Codex offers the provider's web search unasked, and works without it.
        if not (tool.type == "web_search" and (is_codex or tool.external_web_access is False)):
            _offer(tools, tool)
    prompt.messages += [_message(item, tools) for item in read(_ITEMS, messages, "an input item")]
    choice = options.tool_choice
    if not isinstance(choice, _Tool):
        prompt.choice = choice
    elif choice.type == "allowed_tools":
        prompt.choice = choice.mode
        tools.keep_only({_chosen(tools, tool) for tool in choice.tools})
    else:
        prompt.choice, prompt.forced = "required", _chosen(tools, choice)
    return prompt


def _chosen(tools: Toolbox, choice: _Tool) -> str:
    if choice.type not in ("function", "custom"):
        raise unknown("a tool choice", choice.type)
    return tools.name(choice.name, choice.namespace)


def _offer(tools: Toolbox, tool: _Tool, namespace: str | None = None, preface: str | None = None) -> None:
    description = "\n\n".join(filter(None, (preface, tool.description)))
    if tool.type == "function":
        tools.offer(Known(tool.name, namespace), description, tool.parameters, tool.strict)
    elif tool.type == "custom":
        rules = tool.format or _Grammar()
        description = arguments.describe_custom(description, rules.syntax, rules.definition)
        tools.offer(Known(tool.name, namespace, "custom"), description, ABSENT)
    elif tool.type == "namespace":
        for at, member in enumerate(tool.tools):
            _offer(tools, member, tool.name, None if at else description)
    elif tool.type != _SEARCH:
        raise unknown("a tool", tool.type)
    elif tool.execution == "client":  # the provider's own has nothing to find: deferred tools are offered
        tools.offer(Known(_SEARCH, shape="tool_search"), description, tool.parameters)


def _message(item: _Item, tools: Toolbox) -> Message:
    call_id = item.call_id or ""
    match item.type:
        case "message" | None if item.role:
            return Message(openai.role(item.role), list(_shown_all(item.content)))
        case "function_call" | "custom_tool_call" | "tool_search_call" if item.execution != "server":
            given = arguments.wrap(item.input) if item.type == "custom_tool_call" else item.arguments or "{}"
            text = given if isinstance(given, str) else encode(given).decode()
            return Message(
                "assistant", [Call(call_id, tools.name(item.name or _SEARCH, item.namespace), text)]
            )
        case "function_call_output" | "custom_tool_call_output":
            if call_id and is_string(item.output):
                return Message("user", [Result(call_id, item.output)])
            shown = _shown_all(read(_OUTPUT, item.output, "an item's `output`"))
            return Message("user", [Result(call_id, shown)] if call_id else list(shown))
        case "reasoning":
            return Message("assistant", list(seal.opened(item.encrypted_content)[1]))
        case "additional_tools" | "tool_search_output" if item.execution != "server":
            found, tools.amended = read(_TOOLS, item.tools, "an item's `tools`"), True
            for tool in found:
                _offer(tools, tool)
            names = [
                tools.name(member.name, tool.name if tool.tools else None)
                for tool in found
                for member in tool.tools or [tool]
            ]
            answer = Text(f"Tools now available: {', '.join(names) or 'none'}.")
            return Message("user", [Result(call_id, [answer])] if call_id else [])
    raise unknown("an input item", item.type or "item_reference")


def _shown_all(content: str | list[_Part] | None) -> list[Text | Media]:
    return list(map(_shown, content)) if isinstance(content, list) else [Text(content or "")]


def _shown(part: _Part) -> Text | Media:
    if part.type in ("input_text", "output_text", "text", "refusal"):
        return Text(part.text or part.refusal)
    if part.type not in ("input_image", "input_file"):
        raise unknown("a content part", part.type)
    if part.image_url:
        return Media("image", part.image_url, detail=part.detail)
    if part.file_url:
        return Media("file", part.file_url, part.filename)
    if not part.file_data:
        raise Untranslatable("a file or image given by `file_id`")
    return openai.inline_file(part.file_data, part.filename)
