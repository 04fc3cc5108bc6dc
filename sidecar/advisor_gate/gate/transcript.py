"""The text that the advisor reads.

Only labels start at the margin. Content is always quoted, so a tool's output cannot pose as a user.
What does not fit is given up from the middle outwards, and every cut is marked. The user's words, the
latest evidence and the held turn go last.
"""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from advisor_gate.gate.conversation import Entry, is_reminder

_STUB = 240  # enough of an old entry to show what it was
_SMALLEST = 80
_CUT = "[cut {} characters]"
_GAP = "[cut {} entries]\n"
_LABELS = {"call": "tool call", "result": "tool result"}
_OTHER_BREAKS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_NOT_A_NAME = re.compile(r"[^\w.:/-]")
_HUGE = 2**21


def render(conversation: Sequence[Entry], held: Sequence[Entry], limit: int) -> str:
    """At most `limit` characters, in time linear in the input."""
    entries = [*conversation, *(held or [Entry("assistant", "(an empty turn)")])]
    tools = {entry.id: entry.name for entry in entries if entry.kind == "call"}
    # The middle of a huge entry could never be shown, so it is not copied.
    unread = {at: extra for at, entry in enumerate(entries) if (extra := len(entry.text) - 2 * limit) > 0}

    def quote(at: int) -> str:
        entry = entries[at]
        if at in unread:
            entry = replace(entry, text=entry.text[:limit] + entry.text[-limit:])
        return _quote(entry, at >= len(conversation), tools)

    # Quoting twice the little that is shown of a huge conversation saves keeping a copy of it all.
    huge = sum([len(entry.text) for entry in entries]) > _HUGE
    page = _Page(
        quote if huge else list(map(quote, range(len(entries)))).__getitem__, len(entries), limit, unread
    )
    if page.excess > 0:
        _trim(page, conversation)
    return page.text()


def _quote(entry: Entry, held: bool, tools: dict[str, str]) -> str:
    label = _LABELS.get(entry.kind, entry.kind)
    if entry.kind in _LABELS:
        tool = entry.name if entry.kind == "call" else tools.get(entry.id, "")
        label += " " + _NOT_A_NAME.sub("_", tool[:48]) if tool else ""
        label += ", failed" if entry.kind == "result" and entry.name else ""
    text = entry.text
    for other in _OTHER_BREAKS:
        if other in text:
            text = "\n".join(text.splitlines())
            break
    quoted = text.replace("\n", "\n| ")
    return f"[{'held ' if held else ''}{label}]\n| {quoted}\n"


def _shorten(text: str, size: int, unread: int = 0) -> str:
    """Keeps both ends, with the mark on a line of its own."""
    if len(text) <= size:
        return text
    length = len(text) + unread
    room = size - len(_CUT.format(length)) - len("\n\n| ")
    head, tail = (room + 1) // 2, room // 2
    return f"{text[:head]}\n{_CUT.format(length - room)}\n| {text[len(text) - tail :]}"


class _Page:
    """The size allowed to each entry, and how far they are over the limit together. Size 0 drops one."""

    def __init__(self, quote: Callable[[int], str], count: int, limit: int, unread: dict[int, int]) -> None:
        self._quote, self.limit, self._unread = quote, limit, unread
        self.sizes = list(map(len, map(quote, range(count))))
        self.excess = sum(self.sizes) - limit
        self._gap = len(_GAP.format(count))

    def shorten(self, positions: Sequence[int], floor: int) -> None:
        for at in positions:
            if self.excess <= 0:
                return
            saved = min(self.excess, self.sizes[at] - floor)
            if saved > 0:
                self.sizes[at] -= saved
                self.excess -= saved

    def drop(self, positions: Sequence[int]) -> None:
        for at in positions:
            if self.excess <= 0:
                return
            # Neighbours that are dropped share one mark. The last entry is held, so never dropped.
            gaps_beside = (at > 0 and self.sizes[at - 1] == 0) + (self.sizes[at + 1] == 0)
            self.excess -= self.sizes[at] - self._gap * (1 - gaps_beside)
            self.sizes[at] = 0

    def level(self) -> None:
        """Shortens the longest entries to one size, so that the short ones stay whole."""
        kept = sorted(size for size in self.sizes if size)
        room = sum(kept) - self.excess
        for count, size in enumerate(kept):
            share = room // (len(kept) - count)
            if size > share:
                self.sizes = [min(each, max(share, _SMALLEST)) for each in self.sizes]
                return
            room -= size

    def text(self) -> str:
        parts, dropped = [], 0
        for at, size in enumerate(self.sizes):
            if size == 0:
                dropped += 1
                continue
            if dropped:
                parts.append(_GAP.format(dropped))
                dropped = 0
            parts.append(_shorten(self._quote(at), size, self._unread.get(at, 0)))
        return _shorten("".join(parts), self.limit)


def _latest_evidence(conversation: Sequence[Entry]) -> range:
    """The last batch of tool results, with the calls that asked for them."""
    end = len(conversation)
    while end and conversation[end - 1].kind != "result":
        end -= 1
    start = end
    for kind in ("result", "call"):
        while start and conversation[start - 1].kind == kind:
            start -= 1
    return range(start, end)


def _trim(page: _Page, conversation: Sequence[Entry]) -> None:
    evidence = _latest_evidence(conversation)
    recent_from, room = len(conversation), page.limit // 3
    while recent_from and (room := room - page.sizes[recent_from - 1]) > 0:
        recent_from -= 1

    opening: list[int] = []
    old: list[int] = []
    recent: list[int] = []
    began = False
    for at, entry in enumerate(conversation):
        began = began or entry.kind in ("assistant", "call")
        if at in evidence or (entry.kind in ("user", "feedback") and not is_reminder(entry)):
            continue
        (opening if not began else recent if at >= recent_from else old).append(at)

    # A program may state its task in the system prompt, so the opening keeps more than a stub.
    page.shorten(opening, max(_STUB, page.limit // 10))
    for group in (old, opening, recent):
        page.shorten([at for at in group if conversation[at].kind != "assistant"], _STUB)
        page.shorten(group, _STUB)
        page.drop(group)
    if page.excess > 0:
        page.level()
