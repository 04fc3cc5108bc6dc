"""A conversation in no protocol's terms. Every decision works on these types."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import add
from typing import Literal, Protocol

from msgspec import Raw, Struct, field
from msgspec.structs import astuple, replace
from xxhash import xxh3_128

EntryKind = Literal["system", "user", "assistant", "call", "result", "feedback", "tools", "output format"]
Headers = Mapping[str, str]
Side = Literal["auxiliary", "compaction", "subagent"]  # a request that is not the agent's own work
REFERENCE = "reference"  # the name of an entry that stands for a turn which the provider keeps
_LONGEST_TEXT = 2**20


class Entry(Struct, frozen=True, gc=False, array_like=True):
    """One readable piece of a message. Thinking, signatures and cache marks make no entry."""

    kind: EntryKind
    text: str
    name: str = ""  # a call's tool, or "error" on a result that failed
    id: str = ""  # pairs a call with its result, or tells one attachment from another


class Usage(Struct, frozen=True, gc=False, omit_defaults=True):
    """A stored format. Few providers give the counts after the first three, so those are left out when 0."""

    input: int = field(default_factory=int)  # cache reads and writes included
    output: int = field(default_factory=int)
    cached: int = field(default_factory=int)  # read from the cache
    cache_write: int = 0
    cache_write_1h: int = 0  # those of the writes that are kept for an hour, at a higher price
    web_searches: int = 0  # that the provider ran, for a fee

    def __add__(self, more: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(more)))


class Ending(Struct, gc=False):
    """How a turn ended: all that most decisions need, and cheap to learn from a stream."""

    called: bool = False  # it waits for the client to run a tool
    interrupted: bool = False  # a token limit, pause, refusal or compaction: no claim to be done
    usage: Usage = Usage()


class History:
    """A request's messages, each decoded only when a decision first looks at it."""

    def __init__(
        self,
        messages: Sequence[Raw],
        read: Callable[[Raw], list[Entry]],
        gists: "array[int] | None" = None,
        reply: Sequence[Raw] = (),
    ) -> None:
        """`gists` has those of the first messages, and an `Outline` adds the rest."""
        self.messages, self.read, self._reply = messages, read, reply
        self.gists = array("Q") if gists is None else gists
        self._decoded: dict[int, list[Entry]] = {}

    def __len__(self) -> int:
        return len(self.messages) + len(self._reply)

    def __getitem__(self, index: int) -> list[Entry]:
        entries = self._decoded.get(index)
        if entries is None:
            beyond = index - len(self.messages) if self._reply else -1
            message = self.messages[index] if beyond < 0 else self._reply[beyond]
            entries = self._decoded[index] = self.read(message)
        return entries

    def __iter__(self) -> Iterator[list[Entry]]:
        return map(self.__getitem__, range(len(self)))

    def since(self, start: int) -> list[Raw]:
        return [*self.messages[start:], *self._reply]

    def forget(self) -> None:
        """Decoded text can be many times the size of its JSON, and a turn may wait for minutes."""
        self._decoded = {}

    def followed_by(self, reply: Sequence[Raw]) -> "History":
        return History(self.messages, lambda message: self.read(message), self.gists[:], reply)


class Tool(Struct, frozen=True):
    """One that the client runs. Its description and schema stay JSON until they are needed."""

    name: str
    description: Raw
    schema: Raw


class Body(Protocol):
    """What a request's body gives away. Each part is read only when a decision needs it."""

    @property
    def history(self) -> History: ...
    @property
    def tools(self) -> list[Tool]: ...
    def instructions(self) -> list[Entry]: ...
    def instructions_digest(self) -> int: ...
    def output_format(self) -> str: ...
    def forces_a_call(self) -> bool: ...
    def caches_before_the_end(self) -> bool: ...
    def stated_side(self) -> Side | None: ...


def is_assistant(message: Sequence[Entry]) -> bool:
    return bool(message) and message[0].kind in ("assistant", "call")


def open_calls(turn: Sequence[Entry]) -> list[Entry]:
    """The calls that the provider has not answered itself."""
    answered = {entry.id for entry in turn if entry.kind == "result"}
    return [entry for entry in turn if entry.kind == "call" and entry.id not in answered]


def abridged(entry: Entry) -> Entry:
    """Bounds the memory of an entry that no advisor could read whole. The digest keeps its identity."""
    text, half = entry.text, _LONGEST_TEXT // 2
    if len(text) <= _LONGEST_TEXT:
        return entry
    digest = xxh3_128()
    for at in range(0, len(text), half):
        digest.update(text[at : at + half].encode())
    mark = f"[cut {len(text) - 2 * half} characters, {digest.hexdigest()}]"
    return replace(entry, text=f"{text[:half]}\n{mark}\n{text[-half:]}")


def as_text(entries: Sequence[Entry]) -> str:
    return "\n".join(f"{e.name} {e.text}" if e.kind == "call" else e.text for e in entries)


def visible_text(entries: Sequence[Entry]) -> str:
    return "\n".join(entry.text for entry in entries if entry.kind == "assistant")
