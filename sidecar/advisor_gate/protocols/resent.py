"""Knowing the messages that a client has sent before, so that only the new ones are scanned.

A conversation grows by appending. Each request leaves a note of where its messages lie, filed under a
digest of its first pages. A request that begins with the same pages takes the note over. No text is kept.
"""

import re
import secrets
from array import array
from bisect import bisect
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import NamedTuple, overload

from msgspec import Raw
from xxhash import xxh3_128

_PAGE_BYTES = 2**12
_SEED = secrets.randbits(64)
_MOST_BYTES, _NOTE_BYTES, _BYTES_PER_ITEM = 4 * 2**20, 600, 24
# Clients move cache marks and add reminders in their last messages.
_RESTLESS = 2
_OPENING = re.compile(rb"\s*+\[")


class Note(NamedTuple):
    """Places are counted from the array's bracket."""

    starts: "array[int]"
    ends: "array[int]"
    gists: "array[int]"  # of as many items as an `Outline` has read

    @classmethod
    def blank(cls) -> "Note":
        return cls(array("Q"), array("Q"), array("Q"))

    @property
    def size(self) -> int:
        return _NOTE_BYTES + _BYTES_PER_ITEM * len(self.ends)


class Items(Sequence[Raw]):
    """An array's items. Most are never looked at, so each is cut out only when it is."""

    def __init__(self, whole: Raw, note: Note) -> None:
        self.whole = whole
        self._view, self._starts, self._ends = memoryview(whole), note.starts, note.ends

    def __len__(self) -> int:
        return len(self._ends)

    @overload
    def __getitem__(self, at: int) -> Raw: ...
    @overload
    def __getitem__(self, at: slice) -> list[Raw]: ...
    def __getitem__(self, at: int | slice) -> Raw | list[Raw]:
        if isinstance(at, slice):
            return list(self._cut(self._starts[at], self._ends[at]))
        return Raw(self._view[self._starts[at] : self._ends[at]])

    def __iter__(self) -> Iterator[Raw]:
        return self._cut(self._starts, self._ends)

    def _cut(self, starts: Sequence[int], ends: Sequence[int]) -> Iterator[Raw]:
        return map(Raw, map(self._view.__getitem__, map(slice, starts, ends)))


class _Notes:
    """When full, it forgets the conversation that has been silent for longest."""

    def __init__(self) -> None:
        self.filed: dict[bytes, Note] = {}
        self._size, self._lock = 0, Lock()  # a large request is read on another thread

    def take(self, key: bytes) -> Note | None:
        with self._lock:
            return self._remove(key)

    def file(self, key: bytes, note: Note) -> None:
        with self._lock:
            self._remove(key)
            self.filed[key] = note
            self._size += note.size
            while self._size > _MOST_BYTES:
                self._remove(next(iter(self.filed)))

    def _remove(self, key: bytes) -> Note | None:
        note = self.filed.pop(key, None)
        self._size -= note.size if note else 0
        return note


_notes = _Notes()


def recall(owner: bytes, body: bytes | bytearray, name: str) -> tuple[int, Note] | None:
    """Where an array called `name` seems to open, and those of its items that `owner` has sent before."""
    label = b'"%b":' % name.encode()
    opening = _OPENING.match(body, body.find(label) + len(label))
    if opening is None:
        return None
    view = memoryview(body)[opening.end() - 1 :]
    digest, filed, key, known = xxh3_128(owner, _SEED), _notes.filed, b"", 0
    for end in range(_PAGE_BYTES, len(view), _PAGE_BYTES):
        digest.update(view[end - _PAGE_BYTES : end])
        if (candidate := digest.digest()) in filed:
            key, known = candidate, end
    note = _notes.take(key)
    if note is None or not (count := bisect(note.ends, known)):
        return None
    return opening.end() - 1, Note(note.starts[:count], note.ends[:count], note.gists[:count])


def remember(owner: bytes, whole: Raw, note: Note) -> None:
    settled = note.starts[-_RESTLESS] // _PAGE_BYTES * _PAGE_BYTES if len(note.starts) > _RESTLESS else 0
    if settled:
        digest = xxh3_128(owner, _SEED)
        digest.update(memoryview(whole)[:settled])
        _notes.file(digest.digest(), note)
