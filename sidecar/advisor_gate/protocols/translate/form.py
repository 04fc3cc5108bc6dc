"""A request in no protocol's terms, with all that a provider needs to answer it.

Every tool is a function here. What a client calls otherwise (a custom tool, a name in a namespace) is
flattened when its request is read, and `Toolbox` gives it back its shape in the reply.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, NamedTuple

from msgspec import Raw, Struct, field
from msgspec.json import Decoder, encode
from xxhash import xxh3_64_hexdigest

from advisor_gate.protocols import rawjson
from advisor_gate.protocols.rawjson import ABSENT, Malformed, T
from advisor_gate.protocols.request import Request

Json = dict[str, Any]
Role = Literal["system", "user", "assistant"]
Shape = Literal["function", "custom", "tool_search"]

NO_PARAMETERS = Raw(b'{"type":"object","properties":{}}')
_FREE_TEXT = Raw(
    b'{"type":"object","properties":{"input":{"type":"string"}},"required":["input"],'
    b'"additionalProperties":false}'
)
_TEXT = Decoder(str)
_PORTABLE = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_SAYS_NOTHING = (b"null", b"false", b"0", b"0.0", b"[]", b"{}", b'""')


class Untranslatable(Exception):
    """The provider's protocol has no place for something in the request. The message names it."""


class Text(Struct, gc=False):
    text: str


class Media(Struct, gc=False):
    kind: Literal["image", "file"]
    url: str  # a data: URL holds the content itself
    name: str | None = None
    detail: str | None = None


class Thought(Struct, gc=False):
    """Reasoning as a provider of this kind wrote it. No other can read it."""

    kind: str
    native: Raw


class Call(Struct, gc=False):
    id: str
    name: str
    arguments: str | Raw  # text is JSON unless the model got it wrong, and Raw is an object


class Result(Struct, gc=False):
    id: str
    # Results are most of a conversation's bytes, so one that is a JSON string is never decoded.
    content: Raw | list[Text | Media]
    failed: bool = False

    @property
    def media(self) -> list[Media]:
        content = self.content
        return [part for part in content if type(part) is Media] if isinstance(content, list) else []

    @property
    def parts(self) -> list[Text | Media]:
        content = self.content
        return content if isinstance(content, list) else [Text(rawjson.decode(_TEXT, content))]


class Written(Struct, gc=False):
    """Whole turns that are already in the provider's protocol. See middle.py."""

    ids: tuple[str, ...]  # of their calls
    items: Raw  # with commas between them, and no brackets


Part = Text | Media | Thought | Call | Result | Written


class Message(Struct, gc=False):
    role: Role | Literal["written"]
    parts: list[Part]


class Tool(Struct, gc=False):
    name: str
    description: str
    schema: Raw
    strict: bool = False


class Format(Struct):
    schema: Raw = ABSENT  # absent: any JSON object
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class Known(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str | None = None
    shape: Shape = "function"


class Destination(NamedTuple):
    kind: str
    model: str
    host: str = ""
    adjustments: frozenset[str] = frozenset()


class Toolbox:
    def __init__(self) -> None:
        self.offered: dict[str, Tool] = {}
        self.known: dict[str, Known] = {}
        self.amended = False  # by a message

    def name(self, name: str, namespace: str | None = None) -> str:
        if namespace and namespace != "functions":
            name = f"{namespace}__{name}"
        return name if name in self.offered else portable(name)

    def offer(self, known: Known, description: str | None, schema: Raw, strict: bool | None = None) -> None:
        name = self.name(known.name, known.namespace)
        if name in self.offered and self.known[name] != known:
            raise Untranslatable(f"two tools that would both be named `{name}`")
        self.known[name] = known
        self.known.setdefault(known.name, known)  # prompts name a tool without its namespace
        schema = _FREE_TEXT if known.shape == "custom" else NO_PARAMETERS if schema == ABSENT else schema
        self.offered[name] = Tool(name, description or "", schema, bool(strict))

    def keep_only(self, names: Collection[str]) -> None:
        self.offered = {name: tool for name, tool in self.offered.items() if name in names}


class Prompt(Struct):
    messages: list[Message] = []
    tools: Toolbox = field(default_factory=Toolbox)
    choice: str | None = None  # auto, none or required
    forced: str | None = None  # the one tool that must be called
    parallel: bool | None = None
    format: Format | None = None
    effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: list[str] = []
    cache_key: str | None = None
    stream: bool = False
    streams_usage: bool = True


def portable(name: str) -> str:
    """A tool's name or a call's id, in the letters and the length that every provider takes."""
    if _PORTABLE.fullmatch(name):
        return name
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name[:47])}_{xxh3_64_hexdigest(name.encode())}"


def read(decoder: Decoder[T], data: Raw | bytes | bytearray, where: str) -> T:
    try:
        return rawjson.decode(decoder, data)
    except Malformed as error:
        raise Malformed(f"{where} is malformed: {error}") from None


def read_options(request: Request, decoder: Decoder[T], elsewhere: Collection[str]) -> T:
    """The fields that `decoder` has. One that is neither there nor read or dropped `elsewhere` is refused."""
    shape: Any = decoder.type
    fields, options = shape.__struct_fields__, {}
    for name, value in request.members.items():
        if name in fields:
            options[name] = value
        elif name not in elsewhere and not (len(value) < 6 and bytes(value) in _SAYS_NOTHING):
            raise Untranslatable(f"the field `{name[:100]}`")
    return read(decoder, encode(options), "the request")


def is_string(value: Raw) -> bool:
    return memoryview(value)[0] == ord('"')


def unknown(what: str, kind: str | None) -> Untranslatable:
    return Untranslatable(f"{what} of type `{str(kind)[:100]}`")


def given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def call_ids(messages: Iterable[Message]) -> list[str]:
    ids = []
    for message in messages:
        for part in message.parts:
            if type(part) is Call:
                ids.append(part.id)
            elif type(part) is Written:
                ids += part.ids
    return ids


def items(turns: Iterable[Message], write_turn: Callable[[Message], Iterable[object]]) -> list[object]:
    found: list[object] = []
    for turn in turns:
        if turn.role == "written":
            found += [part.items for part in turn.parts if type(part) is Written]
        else:
            found += write_turn(turn)
    return found


def text_of(parts: Iterable[Part]) -> str:
    return "\n\n".join([part.text for part in parts if type(part) is Text and part.text])
