"""Finding the place of a past REDO in a later request.

The client never saw the discarded turn or the feedback, so the gate puts them back. A REDO belongs
to a request only if the caller, every earlier message and the re-run's reply are all the same. The
reply is what tells apart two conversations that began alike.

Most requests have nothing to restore, so the look-up has two steps. The first assistant turn names
an index of positions; only if there is one are the messages before each position read.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from msgspec import Raw, Struct, msgpack
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from advisor_gate.gate.conversation import Entry, History, is_assistant, is_reminder

_CALL = "call:"
_MOST_WORDS = 10_000  # a word takes far more memory on its own than in a text
_MEMO_SIZE = 65_536
_MEMO_SEED = secrets.randbits(64)
# From a message's bytes to its content. Clients resend the same bytes, so each is decoded once.
_memo: dict[int, bytes] = {}


class Redo(Struct, frozen=True):
    """Messages that go in before the client's message number `at`, in place of `replaces` earlier ones."""

    at: int
    messages: tuple[bytes, ...]
    replaces: int = 0


class Undelivered(Struct, frozen=True):
    """A REDO whose re-run has not reached the client, so that no reply marks its place yet."""

    redo: Redo
    place: str  # a digest of the caller, its system prompt and the messages before the REDO
    request_length: int


def key(*parts: str | bytes | list[str] | None) -> str:
    # `ascii` spells any text, even the lone surrogates that odd header bytes become.
    return sha256(ascii(parts).encode()).hexdigest()[:40]


def _digest(message: list[Entry]) -> bytes:
    # Clients rewrite their system text as they go; `bindings` covers where it matters.
    entries = [entry for entry in message if entry.kind != "system"]
    # After an empty reply, Claude Code adds a line break and a reminder to its last message.
    while len(entries) > 1 and is_reminder(entries[-1]):
        entries.pop()
    said = [(entry.kind, entry.text.rstrip(), entry.name, entry.id) for entry in entries]
    return xxh3_128_digest(msgpack.encode(said)) if said else b""


def _content(history: History, index: int) -> bytes:
    seen = xxh3_64_intdigest(history.messages[index], _MEMO_SEED)
    digest = _memo.get(seen)
    if digest is None:
        if len(_memo) >= _MEMO_SIZE:
            _memo.clear()
        digest = _memo[seen] = _digest(history[index])
    return digest


def prefixes(history: History, positions: Iterable[int]) -> dict[int, str]:
    """A digest of all that precedes each position, in one pass over the history."""
    running, start, found = sha256(), 0, {}
    for position in sorted(at for at in positions if at <= len(history)):
        running.update(b"".join([_content(history, index) for index in range(start, position)]))
        found[position], start = running.hexdigest(), position
    return found


def reply_mark(history: History, start: int) -> str:
    """Names the assistant turn at `start` by what clients keep of it: a call's id, or else its words."""
    words: list[str] = []
    for index in range(start, len(history)):
        message = history[index]
        if message and not is_assistant(message):
            break
        for entry in message:
            if entry.kind == "call" and entry.id:
                return _CALL + entry.id
            words += entry.text.rstrip().split(maxsplit=_MOST_WORDS)
    return "text:" + "".join(words) if words else ""


def index_key(owner: str, history: History) -> str | None:
    for index in range(1, len(history)):
        if is_assistant(history[index]):
            return key("index", owner, reply_mark(history, index))
    return None


def redo_keys(
    owner: str, history: History, positions: Iterable[int], bindings: Callable[[], list[str]]
) -> list[str]:
    """Two tasks can both end in "Done.", so a reply of words alone also needs one of `bindings` to agree."""
    return [
        key("redo", owner, prefix, mark, bound)
        for at, prefix in prefixes(history, positions).items()
        if (mark := reply_mark(history, at))
        for bound in ([""] if mark.startswith(_CALL) else bindings())
    ]


def restore(messages: Sequence[Raw], redos: Sequence[Redo]) -> list[Raw]:
    restored = list(messages)
    for redo in sorted(redos, key=lambda redo: -redo.at):
        restored[redo.at - redo.replaces : redo.at] = map(Raw, redo.messages)
    return restored


def restored_entries(history: History, redos: Sequence[Redo]) -> list[Entry]:
    """The conversation as the executor sees it, with the gate's feedback told apart from the user's words."""
    messages = list(history)
    for redo in sorted(redos, key=lambda redo: -redo.at):
        messages[redo.at - redo.replaces : redo.at] = (
            [
                replace(entry, kind="feedback") if entry.kind == "user" else entry
                for entry in history.read(Raw(raw))
            ]
            for raw in redo.messages
        )
    return [entry for message in messages for entry in message]
