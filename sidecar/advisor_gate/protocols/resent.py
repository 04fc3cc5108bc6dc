"""Knowing the messages that a client has sent before, so that only the new ones are scanned.

A conversation grows by appending. Each request leaves a note of where its messages lie, filed under a
digest of its first pages. A request that begins with the same pages takes the note over.
"""

import re
import secrets
from array import array
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import sub
from threading import Lock
from typing import Generic, NamedTuple, TypeVar, overload

from msgspec import Raw
from xxhash import xxh3_128

T = TypeVar("T")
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
    def settled(self) -> int:
        """How many bytes the next request is likely to begin with, in whole pages."""
        return self.starts[-_RESTLESS] // _PAGE_BYTES * _PAGE_BYTES if len(self.starts) > _RESTLESS else 0


class Items(Sequence[Raw]):
    """An array's items. Most are never looked at, so each is cut out only when it is."""

    def __init__(self, whole: Raw, note: Note) -> None:
        self.whole, self.note, self._view = whole, note, memoryview(whole)

    @classmethod
    def of(cls, items: Sequence[Raw]) -> "Items":
        if isinstance(items, Items):
            return items
        sizes = list(map(len, items))
        ends = array("Q", accumulate([size + len(b",") for size in sizes]))
        return cls(Raw(b"[%b]" % b",".join(items)), Note(array("Q", map(sub, ends, sizes)), ends, array("Q")))

    def __len__(self) -> int:
        return len(self.note.ends)

    @overload
    def __getitem__(self, at: int) -> Raw: ...
    @overload
    def __getitem__(self, at: slice) -> list[Raw]: ...
    def __getitem__(self, at: int | slice) -> Raw | list[Raw]:
        if isinstance(at, slice):
            return list(self._cut(self.note.starts[at], self.note.ends[at]))
        return Raw(self._view[self.note.starts[at] : self.note.ends[at]])

    def __iter__(self) -> Iterator[Raw]:
        return self._cut(self.note.starts, self.note.ends)

    def _cut(self, starts: Sequence[int], ends: Sequence[int]) -> Iterator[Raw]:
        return map(Raw, map(self._view.__getitem__, map(slice, starts, ends)))


class Shelf(Generic[T]):
    """What is known of each conversation's first pages. When full, it forgets the one silent for longest."""

    def __init__(self, most_bytes: int) -> None:
        self._filed: dict[bytes, tuple[T, int]] = {}
        self._room, self._lock = most_bytes, Lock()  # a large request is read on another thread

    def take(self, owner: bytes, view: memoryview) -> tuple[int, T | None]:
        """How much of `view` has something filed under it, and that thing."""
        digest, filed, key, known = xxh3_128(owner, _SEED), self._filed, b"", 0
        for end in range(_PAGE_BYTES, len(view), _PAGE_BYTES):
            digest.update(view[end - _PAGE_BYTES : end])
            if (candidate := digest.digest()) in filed:
                key, known = candidate, end
        with self._lock:
            return known, self._remove(key)

    def file(self, owner: bytes, pages: memoryview, value: T, size: int) -> None:
        digest = xxh3_128(owner, _SEED)
        digest.update(pages)
        with self._lock:
            self._remove(key := digest.digest())
            self._filed[key] = value, size
            self._room -= size
            while self._room < 0:
                self._remove(next(iter(self._filed)))

    def _remove(self, key: bytes) -> T | None:
        value, size = self._filed.pop(key, (None, 0))
        self._room += size
        return value


_notes = Shelf[Note](_MOST_BYTES)


def recall(owner: bytes, body: bytes | bytearray, name: str) -> tuple[int, Note] | None:
    """Where an array called `name` seems to open, and those of its items that `owner` has sent before."""
    label = b'"%b":' % name.encode()
    opening = _OPENING.match(body, body.find(label) + len(label))
    if opening is None:
        return None
    known, note = _notes.take(owner, memoryview(body)[opening.end() - 1 :])
    if note is None or not (count := bisect(note.ends, known)):
        return None
    return opening.end() - 1, Note(note.starts[:count], note.ends[:count], note.gists[:count])


def remember(owner: bytes, whole: Raw, note: Note) -> None:
    if settled := note.settled:
        _notes.file(owner, memoryview(whole)[:settled], note, _NOTE_BYTES + _BYTES_PER_ITEM * len(note.ends))
