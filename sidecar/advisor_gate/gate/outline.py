"""The shape of a conversation: who speaks in each message, and digests of what is said.

Clients resend the same bytes with every turn, so each message is decoded once and its gist is kept.
"""

import random
import re
import secrets
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import compress, count, repeat

from msgspec import Raw, Struct, msgpack
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest, xxh3_128_hexdigest

from advisor_gate.gate import agents
from advisor_gate.gate.agents.claude_code import is_reminder
from advisor_gate.gate.conversation import REFERENCE, Entry, History, is_assistant, open_calls

_MEMO_SIZE = 2**17
_SEED = secrets.randbits(64)
_OPENING_CHARS, _MOST_CHARS = 60, 20_000
# A counter, a time, or a hash of the arguments in few digits, can be the same in another run.
_RANDOM_ID = re.compile(
    r"(?!\d{16})[A-Za-z0-9]{16}|[0-9a-f]{4}-[0-9a-f]{12}|^(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9]{9}$"
)
_FEWEST_SYMBOLS = 6


class Role(IntEnum):
    """The low bits of a gist. Where a message has several, the highest counts."""

    SYSTEM = 0  # or a message with nothing to read
    ASSISTANT = 1
    INPUT = 2  # tool results, and the agent's own notes
    OUTPUT = 3  # user-role text that begins as a command's output does
    SUMMARY = 4
    USER = 5
    INTERRUPTION = 6


_ROLE_BITS = 7
_LOW_BYTE = 0 if sys.byteorder == "little" else 7
_ROLE_OF_BYTE = bytes(byte & _ROLE_BITS for byte in range(256))
_TURN = re.compile(rb"\x01(?:\x00*+\x01)*+")
_SPOKEN = re.compile(rb"[^\x00]++")
_VOICES = {
    "user": Role.USER,
    "interruption": Role.INTERRUPTION,
    "summary": Role.SUMMARY,
    "output": Role.OUTPUT,
}


class Mark(Struct, frozen=True, array_like=True):
    """Names an assistant turn by what clients keep of it. This is a stored format."""

    exact: str
    loose: str  # the same after a client has added to the text, or respelt the arguments
    unique: bool  # no other run can have it by chance


class _Memo:
    """When full, it forgets at random: conversations come round in turn, which defeats any order of age."""

    def __init__(self) -> None:
        self.known: dict[int, int] = {}
        self._keys: list[int] = []

    def add(self, key: int, value: int) -> int:
        if len(self._keys) < _MEMO_SIZE:
            self._keys.append(key)
        else:
            slot = random.randrange(_MEMO_SIZE)
            self.known.pop(self._keys[slot], None)
            self._keys[slot] = key
        self.known[key] = value
        return value


_memo = _Memo()


def lasting(message: Sequence[Entry]) -> list[Entry]:
    """What a client will send again. It rewrites its system text as it goes."""
    entries = [entry for entry in message if entry.kind != "system"]
    # After an empty reply, Claude Code adds a line break and a reminder to its last message.
    while len(entries) > 1 and is_reminder(entries[-1]):
        entries.pop()
    return entries


def _gist(message: Sequence[Entry]) -> int:
    entries = lasting(message)
    if is_assistant(entries) or not entries:
        role = Role.ASSISTANT if entries else Role.SYSTEM
    else:
        voices = [agents.voice(entry.text) for entry in message if entry.kind == "user"]
        role = max([Role.INPUT, *(_VOICES.get(voice, Role.INPUT) for voice in voices)])
    said = [(entry.kind, entry.text.rstrip(), entry.name, entry.id) for entry in entries or message]
    return xxh3_64_intdigest(msgpack.encode(said)) & ~_ROLE_BITS | role


def gist_of(data: Raw, read: Callable[[], Sequence[Entry]]) -> int:
    key = xxh3_64_intdigest(data, _SEED)
    return _memo.known.get(key) or _memo.add(key, _gist(read()))


def mark(turn: list[Entry]) -> Mark | None:
    turn = agents.as_written(turn)
    # Some clients put parallel calls in order, and some keep only the results.
    if calls := open_calls(turn):
        call = min(calls, key=lambda call: call.id)
        if _RANDOM_ID.search(call.id) and len(set(call.id[-16:])) >= _FEWEST_SYMBOLS:
            return Mark(call.id[-64:], call.id[-64:], True)
        # Any other id says nothing, and a server may send none.
        name, text = min((call.name, call.text) for call in calls)
        return Mark(_digest(name, text), _digest(name), False)
    text = "".join([entry.text for entry in turn if entry.kind == "assistant"])
    text = (text.partition("</think>")[2].strip() or text.strip())[:_MOST_CHARS]
    if not text:
        return None
    opening = "".join(text.partition("\n")[0].split())[:_OPENING_CHARS]
    return Mark(_digest("".join(text.split())), _digest(opening), False)


def _digest(*parts: str) -> str:
    return xxh3_64_hexdigest(msgpack.encode(parts))


class Outline:
    def __init__(self, history: History) -> None:
        self.history, self.gists = history, history.gists
        keys = list(map(xxh3_64_intdigest, history.since(len(self.gists)), repeat(_SEED)))
        found = list(map(_memo.known.get, keys, repeat(0)))
        if 0 in found:
            new = zip(count(len(self.gists)), keys, found)
            found = [gist or _memo.add(key, _gist(history[at])) for at, key, gist in new]
        self.gists.extend(found)
        self.roles = self.gists.tobytes()[_LOW_BYTE::8].translate(_ROLE_OF_BYTE)
        self._marks: dict[int, Mark | None] = {}

    def followed_by(self, reply: Sequence[Raw]) -> "Outline":
        longer = Outline(self.history.followed_by(reply))
        # The reply may continue the last turn, but changes no other.
        longer.turns = self.turns[:-1] + longer._turns_from(self.turns[-1][0] if self.turns else 0)
        return longer

    @cached_property
    def turns(self) -> list[tuple[int, int]]:
        """Where each of the assistant's turns begins and ends. Responses spreads one over several items."""
        return self._turns_from(0)

    def _turns_from(self, at: int) -> list[tuple[int, int]]:
        return list(map(re.Match.span, _TURN.finditer(self.roles, at)))

    @property
    def opening(self) -> int:
        """How many messages precede the first turn."""
        return self.turns[0][0] if self.turns else len(self.roles)

    def opening_has(self, test: Callable[[], object], *name: str | int) -> bool:
        """Every request repeats the opening, so a `test` of it, known by its `name`, runs once."""
        key = xxh3_64_intdigest(msgpack.encode(name), self._opening_digest)
        known = _memo.known.get(key)
        return bool(_memo.add(key, bool(test())) if known is None else known)

    @cached_property
    def _opening_digest(self) -> int:
        digest = _SEED
        for message in self.history.messages[: self.opening]:
            digest = xxh3_64_intdigest(message, digest)
        return digest

    def start(self, turn: int) -> int:
        """With any reasoning items, which have nothing to read but must stay beside what they led to."""
        at = self.turns[turn][0]
        while at and not self.roles[at - 1] and not self.history[at - 1]:
            at -= 1
        return at

    def entries(self, turn: int) -> list[Entry]:
        return [entry for at in range(*self.turns[turn]) for entry in self.history[at]]

    def mark(self, turn: int) -> Mark | None:
        if turn not in self._marks:
            self._marks[turn] = mark(self.entries(turn) + self._calls_by_reference(turn))
        return self._marks[turn]

    def _calls_by_reference(self, turn: int) -> list[Entry]:
        """A turn that is sent back as a reference shows its calls only in their results."""
        if any(entry.name != REFERENCE for entry in self.history[self.turns[turn][1] - 1]):
            return []
        end = self.turns[turn + 1][0] if turn + 1 < len(self.turns) else len(self.roles)
        after = (entry for at in range(self.turns[turn][1], end) for entry in self.history[at])
        return [Entry("call", "", id=entry.id) for entry in after if entry.kind == "result"]

    def prefix(self, end: int) -> str:
        """A digest of the messages before `end`, without their system text."""
        gists = memoryview(self.gists)
        return xxh3_128_hexdigest(
            b"".join([gists[slice(*run.span())] for run in _SPOKEN.finditer(self.roles[:end])])
        )

    def opener(self) -> int:
        """The gist of the first message that is not a system's."""
        return next(compress(self.gists, self.roles), 0)

    def system(self) -> list[int]:
        """The gists of the opening's system messages."""
        first = len(self.roles) - len(self.roles.lstrip(b"\0"))
        return self.gists[:first].tolist()
