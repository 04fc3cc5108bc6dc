"""The middle of a conversation, translated once and kept for its next request.

It is cut out where the assistant stops and the user goes on. No turn reaches across such a place, so the
three parts give the same bytes apart as together.
"""

import sys
from bisect import bisect
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Raw

from advisor_gate.protocols import resent
from advisor_gate.protocols.translate.form import Message, Part, Prompt, Text, Thought, Written, call_ids

_MOST_BYTES, _LONGEST = 16 * 2**20, 2 * 2**20
_BYTES_PER_PIECE = 256


class _Middle(NamedTuple):
    place: int  # in the prompt's messages
    start: int  # in the request's
    end: int
    written: tuple[Written, ...] = ()
    size: int = 0  # in memory


_kept = resent.Shelf[_Middle](_MOST_BYTES)


def read(
    owner: bytes,
    messages: resent.Items,
    read_request: Callable[[Raw], Prompt],
    write: Callable[[list[Message]], Raw],
) -> Prompt:
    """The prompt, with its middle as `write` gives it. `owner` names the caller and both protocols."""
    view, starts = memoryview(messages.whole), messages.note.starts
    if len(view) > _LONGEST:
        return read_request(messages.whole)
    known, middle = _kept.take(owner, view)
    prompt = read_request(
        Raw(b"".join([view[: starts[middle.start]], view[starts[middle.end] :]]))
        if middle
        else messages.whole
    )
    said, settled = prompt.messages, max(known, messages.note.settled)
    shift = len(said) - len(messages)  # both lists end alike
    # A message that changes the tools must be read every time.
    stop = 0 if prompt.tools.amended else bisect(messages.note.ends, settled) + shift
    if middle is None:
        first = next((at for at in range(1, stop) if _is_cut(said, at)), None)
        if first is None:
            return prompt
        middle = _Middle(first, first - shift, first - shift)
    last = next((at for at in range(stop - 1, middle.place, -1) if _is_cut(said, at)), middle.place)
    if more := said[middle.place : last]:
        piece = Written(tuple(call_ids(more)), write(more))
        size = sum([len(piece.items), _BYTES_PER_PIECE, *map(sys.getsizeof, piece.ids)])
        middle = middle._replace(end=last - shift, written=(*middle.written, piece), size=middle.size + size)
    if middle.written:
        said[middle.place : last] = [Message("written", list(middle.written))]
        _kept.file(owner, view[:settled], middle, middle.size)
    return prompt


def _is_cut(said: list[Message], at: int) -> bool:
    before, after = said[at - 1], said[at]
    speakers = before.role, after.role
    return speakers == ("assistant", "user") and all(any(map(_stays, m.parts[-1:])) for m in (before, after))


def _stays(part: Part) -> bool:
    return bool(part.text.strip()) if isinstance(part, Text) else not isinstance(part, Thought)
