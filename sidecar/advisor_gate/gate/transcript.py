"""The text that the advisor reads.

Only labels start at the margin. Content is always quoted, so a tool's output cannot pose as a user.
What does not fit is given up from the middle outwards, and every cut is marked. The user's words, the
latest evidence and the held turn go last.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from advisor_gate.gate.conversation import Entry, is_reminder

_STUB = 240  # enough of an old entry to show what it was
_SMALLEST = 80
_CUT = "[cut {} characters]"
_GAP = "[cut {} entries]\n"
_OTHER_BREAKS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_NOT_A_NAME = re.compile(r"[^\w.:/-]")


def render(conversation: Sequence[Entry], held: Sequence[Entry], limit: int) -> str:
    """At most `limit` characters, in time linear in the input."""
    held = held or [Entry("assistant", "(an empty turn)")]
    entries = [*conversation, *held]
    tools = {entry.id: entry.name for entry in entries if entry.kind == "call"}
    labels = [
        _label(prefix, entry.kind, entry.name, tools.get(entry.id, ""))
        for prefix, group in (("", conversation), ("held ", held))
        for entry in group
    ]
    page = _Page(labels, [entry.text for entry in entries], limit)
    if page.excess > 0:
        _trim(page, conversation)
    text = page.text()
    for other in _OTHER_BREAKS:  # a reader might take any of these for the start of a line
        text = text.replace(other, " ")
    return text


def _label(prefix: str, kind: str, name: str, tool: str) -> str:
    if kind == "call":
        return f"[{prefix}tool call{_tool_name(name[:48])}]"
    if kind == "result":
        return f"[{prefix}tool result{_tool_name(tool[:48])}{', failed' if name else ''}]"
    return f"[{prefix}{kind}]"


@lru_cache(maxsize=256)
def _tool_name(name: str) -> str:
    return name and " " + _NOT_A_NAME.sub("_", name)


def _quote(label: str, text: str) -> str:
    quoted = text.replace("\n", "\n| ")
    return f"{label}\n| {quoted}\n"


def _shorten(text: str, size: int, length: int) -> str:
    """Keeps both ends, with the mark on a line of its own. `length` is what `text` stands for."""
    room = size - len(_CUT.format(length)) - len("\n\n| ")
    head, tail = (room + 1) // 2, room // 2
    return f"{text[:head]}\n{_CUT.format(length - room)}\n| {text[len(text) - tail :]}"


class _Page:
    """The size allowed to each entry, and how far they are over the limit together. Size 0 drops one.

    Entries are only measured here. Quoting copies text, so it waits until we know what will be shown.
    """

    def __init__(self, labels: list[str], texts: list[str], limit: int) -> None:
        self._labels, self._texts, self.limit = labels, texts, limit
        self._whole = [
            len(label) + len(text) + 2 * text.count("\n") + 4
            for label, text in zip(labels, texts, strict=True)
        ]
        self.sizes = self._whole.copy()
        self.excess = sum(self.sizes) - limit
        self._gap = len(_GAP.format(len(texts)))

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
        for label, text, size, whole in zip(self._labels, self._texts, self.sizes, self._whole, strict=True):
            if size == 0:
                dropped += 1
                continue
            if dropped:
                parts.append(_GAP.format(dropped))
                dropped = 0
            if size == whole:
                parts.append(_quote(label, text))
            else:
                ends = text[:size] + text[-size:] if len(text) > 2 * size else text
                parts.append(_shorten(_quote(label, ends), size, whole))
        page = "".join(parts)
        return page if len(page) <= self.limit else _shorten(page, self.limit, len(page))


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
