"""What the gate needs from a wire format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

from msgspec import Raw
from msgspec.structs import replace

from advisor_gate.gate.conversation import Entry, Side, Tool
from advisor_gate.gate.events import Obstacle
from advisor_gate.gate.question import Question
from advisor_gate.gate.redo import Redo
from advisor_gate.protocols import rawjson
from advisor_gate.protocols.document import Document
from advisor_gate.protocols.reader import Reader
from advisor_gate.protocols.thinking import without_thinking

Fields = Mapping[str, object]  # of an error, beside its message
Kind = Literal["anthropic", "chat", "responses"]

# Stand-ins that keep a request valid when a discarded turn goes back into the conversation.
NOT_RUN = "Not run: a review stopped this turn."
NO_TEXT = "(no answer)"
# Starts the reasoning of a provider of another kind, where a client carries it. See translate/seal.py.
SEAL = "-agseal1-"


class Protocol(ABC):
    kind: ClassVar[Kind]
    endpoint: ClassVar[str]
    base_path: ClassVar[str]  # the start of `endpoint` that a provider's base_url already has
    history_field: ClassVar[str] = "messages"
    instructions_field: ClassVar[str] = "system"
    advisor_headers: ClassVar[Mapping[str, str]] = {}
    limit_fields: ClassVar[tuple[str, ...]]  # that bound a reply's tokens
    reader: ClassVar[type[Reader]]

    def messages(self, request: Document) -> Sequence[Raw]:
        return request.messages()

    def entries(self, message: Raw) -> list[Entry]:
        """Never fails: the executor judges what is valid, and a shape unknown to us is shown as JSON."""
        try:
            return self._entries(message)
        except rawjson.Malformed:
            return [Entry("result", rawjson.readable(message))]

    def all_entries(self, messages: Sequence[Raw]) -> list[Entry]:
        """Of a reply, without the thinking that some servers leave in its text."""
        entries = [entry for message in messages for entry in self.entries(message)]
        return [replace(e, text=without_thinking(e.text)) if e.kind == "assistant" else e for e in entries]

    def instructions(self, request: Document) -> list[Entry]:
        """The system prompt, where it stands outside the messages."""
        return []

    def obstacle(self, request: Document) -> Obstacle | None:
        return None

    def stated_side(self, request: Document, messages: Sequence[Raw]) -> Side | None:
        return None

    def bound_to_history(self, request: Document) -> dict[str, bytes]:
        """New values for the fields that hold only for the messages as the client sent them."""
        return {}

    def caches_before_the_end(self, messages: Sequence[Raw]) -> bool:
        return False

    def ping(self, headers: Mapping[str, str]) -> bytes:
        return b": ping\n\n"

    @abstractmethod
    def _entries(self, message: Raw) -> list[Entry]: ...

    @abstractmethod
    def tools(self, request: Document) -> list[Tool]: ...

    @abstractmethod
    def forces_a_call(self, request: Document) -> bool: ...

    @abstractmethod
    def output_format(self, request: Document) -> Raw | None:
        """The shape that the request demands of an answer."""

    @abstractmethod
    def redo(self, request: Document, messages: Sequence[Raw], discarded: list[Raw], feedback: str) -> Redo:
        """The discarded turn and the feedback, as an addition to `messages` that leaves them valid."""

    @abstractmethod
    def review_request(self, question: Question) -> dict[str, object]:
        """The body of a review, less the model name, the token limit and the temperature."""

    @abstractmethod
    def error_body(self, status: int, message: str, fields: Fields) -> bytes: ...

    @abstractmethod
    def error_event(self, status: int, message: str, fields: Fields) -> bytes: ...
