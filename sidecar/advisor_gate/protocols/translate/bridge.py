"""One call across protocols: the request for the provider, and a reader for its reply."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Raw
from msgspec.json import encode

from advisor_gate.protocols.anthropic.reader import MessagesReader
from advisor_gate.protocols.chat.reader import ChatReader
from advisor_gate.protocols.rawjson import Malformed
from advisor_gate.protocols.reader import Reader
from advisor_gate.protocols.request import Request
from advisor_gate.protocols.resent import Items
from advisor_gate.protocols.responses.reader import ResponsesReader
from advisor_gate.protocols.translate import adjustments, failure, middle, tokens
from advisor_gate.protocols.translate.anthropic import read_request as from_messages
from advisor_gate.protocols.translate.anthropic import write_request as to_messages
from advisor_gate.protocols.translate.anthropic.read_reply import MessagesSource
from advisor_gate.protocols.translate.anthropic.write_reply import MessagesWriter
from advisor_gate.protocols.translate.arrange import arranged
from advisor_gate.protocols.translate.chat import read_request as from_chat
from advisor_gate.protocols.translate.chat import write_request as to_chat
from advisor_gate.protocols.translate.chat.read_reply import ChatSource
from advisor_gate.protocols.translate.chat.write_reply import ChatWriter
from advisor_gate.protocols.translate.form import Destination, Json, Message, Prompt, Untranslatable, items
from advisor_gate.protocols.translate.responses import read_request as from_responses
from advisor_gate.protocols.translate.responses import write_request as to_responses
from advisor_gate.protocols.translate.responses.read_reply import ResponsesSource
from advisor_gate.protocols.translate.responses.write_reply import ResponsesWriter
from advisor_gate.protocols.translate.source import Source
from advisor_gate.protocols.translate.stops import Stops
from advisor_gate.protocols.translate.writer import Writer

# A reply stays in memory until it ends, for its last events. No model writes a stream this long.
MAX_STREAM_BYTES = 128 * 2**20


class Translating(Reader):
    """The client's reader, which takes the provider's bytes."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.streamed, None)
        self._source, self._writer, self._size = source, source.writer, 0

    @property
    def unfinished_bytes(self) -> int:
        return self._source.unfinished_bytes

    def feed(self, chunk: bytes) -> bytes:
        if self.ended:
            return b""
        self._size += len(chunk)
        if self._size > MAX_STREAM_BYTES:
            raise Malformed(f"it is over {MAX_STREAM_BYTES} bytes")
        before = self._source.progress
        self._source.feed(chunk)
        self.progress += self._source.progress - before
        return self._pass_on()

    def end(self) -> bytes:
        if self.ended:
            return b""
        self._source.end()
        return self._pass_on()

    def read_whole(self, body: bytes) -> bytes:
        source = self._source
        source.read_whole(body)
        if source.failure:
            return super().read_whole(self._writer.error_body(source.failure))
        source.conclude(body)
        return super().read_whole(encode(self._writer.body()))

    def read_error(self, status: int, body: bytes, hint: str = "") -> tuple[int, bytes]:
        """The answer to a request that the provider did not take."""
        problem = failure.from_body(status, body)
        return problem.status, self._writer.error_body(problem._replace(message=problem.message + hint))

    def _pass_on(self) -> bytes:
        source, writer = self._source, self._writer
        if source.progress and not source.failure:
            writer.begin()
        if source.finished:
            source.conclude()
        events = writer.take()
        if source.failure:
            writer.write_error(source.failure)
            events += writer.take()
        if events:
            events = super().feed(events)
        self.ending.usage = source.ending.usage  # a Chat client may have asked for none
        return events


class _ForMessages(Translating, MessagesReader):
    pass


class _ForChat(Translating, ChatReader):
    pass


class _ForResponses(Translating, ResponsesReader):
    pass


class _Parts(NamedTuple):
    read_request: Callable[[Request, Raw], Prompt]
    write_request: Callable[[Prompt, Destination], Json]
    write_turn: Callable[[Message], Iterable[object]]
    source: Callable[[bool, Writer], Source]
    writer: Callable[[Prompt, str, bytes], Writer]
    reader: Callable[[Source], Translating]


_PARTS = {
    "anthropic": _Parts(
        from_messages.read_request,
        to_messages.write_request,
        to_messages.write_turn,
        MessagesSource,
        MessagesWriter,
        _ForMessages,
    ),
    "chat": _Parts(
        from_chat.read_request, to_chat.write_request, to_chat.write_turn, ChatSource, ChatWriter, _ForChat
    ),
    "responses": _Parts(
        from_responses.read_request,
        to_responses.write_request,
        to_responses.write_turn,
        ResponsesSource,
        ResponsesWriter,
        _ForResponses,
    ),
}


def _written(kind: str, messages: list[Message]) -> Raw:
    """A copy, since a view would keep the encoder's spare room too."""
    return Raw(encode(items(arranged(messages, kind)[1], _PARTS[kind].write_turn))[1:-1])


def _prompt(request: Request, messages: Sequence[Raw] | None, kind: str | None = None) -> Prompt:
    """With the provider's `kind`, the part that was translated for an earlier request is not read again."""
    given = Items.of(request.history.messages if messages is None else messages)
    read = partial(_PARTS[request.protocol.kind].read_request, request)
    if kind and request.owner:
        prompt = middle.read(b"%b %b" % (kind.encode(), request.owner), given, read, partial(_written, kind))
    else:
        prompt = read(given.whole)
    if prompt.choice not in (None, "auto", "none", "required"):
        raise Untranslatable(f"the tool choice `{prompt.choice!s:.100}`")
    return prompt


def count_tokens(request: Request, messages: Sequence[Raw] | None) -> bytes:
    named = {"object": "response.input_tokens"} if request.protocol.kind == "responses" else {}
    return encode({**named, "input_tokens": tokens.estimate(_prompt(request, messages))})


class Bridge:
    """Raises `Untranslatable` or `Malformed` for a request that cannot cross."""

    def __init__(
        self,
        request: Request,
        messages: Sequence[Raw] | None,
        headers: Mapping[str, str],
        to: Destination,
    ) -> None:
        self._client, self._provider = _PARTS[request.protocol.kind], _PARTS[to.kind]
        prompt = _prompt(request, messages, to.kind)
        self._adjustable = adjustments.open_to(prompt, to.kind, to.adjustments)
        if adjustments.without(prompt.effort) in to.adjustments:
            prompt.effort = None
        self.body = encode(self._provider.write_request(prompt, to))
        self._writer = self._client.writer(prompt, request.model, request.protocol.ping(headers))
        if prompt.stop and to.kind == "responses":
            self._writer.stops = Stops(prompt.stop)

    def adjustment_for(self, refusal: bytes) -> str | None:
        """A change to the request that is worth another try."""
        return adjustments.called_for(refusal.decode(errors="replace"), self._adjustable)

    def reader(self, streamed: bool) -> Translating:
        self._writer.streamed = streamed
        return self._client.reader(self._provider.source(streamed, self._writer))
