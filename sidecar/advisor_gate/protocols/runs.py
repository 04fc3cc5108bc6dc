"""Deltas that arrived together, taken as one run instead of one by one."""

import re
from collections.abc import Callable
from operator import itemgetter

_TEXT = rb'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'
# Events of Chat or Messages that are the same but for one string, which is all that their delta holds.
ALIKE = re.compile(
    rb"""
    (?P<head>
        (?:event:\ content_block_delta\n)? data:\ \{ [^\n]{0,300}? "delta":\{
        (?:"type":"\w+_delta", | "role":"assistant",)?
        (?: "(?:content|reasoning_content|reasoning|text|thinking|partial_json)"
          | (?P<call>"tool_calls":\[\{"index":\d+,"function":\{"arguments")
        ):"
    ) %b (?P<tail> " (?(call)\}\}\]) (?:,"\w+":null)*+ \} [^\n]*+ \n\n )
    (?: (?P=head) %b (?P=tail) )++
    """
    % (_TEXT, _TEXT),
    re.VERBOSE,
)
_WORTH_IT_BYTES = 1024


def of(starts: tuple[bytes, ...]) -> re.Pattern[bytes]:
    """For events that begin with one of these lines, and have one more."""
    return re.compile(rb"(?:(?:%b)[^\n]++\n\n)++" % b"|".join(map(re.escape, starts)))


def rewritten(
    events: bytes,
    pattern: re.Pattern[bytes],
    run: Callable[[re.Match[bytes]], bytes],
    rest: Callable[[bytes], bytes],
) -> bytes:
    """Gives each run to `run`, and what lies between them to `rest`, in order."""
    if len(events) < _WORTH_IT_BYTES or b"\r" in events:
        return rest(events)
    pieces, done, at = [], 0, 0
    while True:
        if found := pattern.match(events, at):
            pieces += [rest(events[done:at]), run(found)] if at > done else [run(found)]
            done = at = found.end()
        elif (at := events.find(b"\n\n", at) + 2) < 2:
            return b"".join([*pieces, rest(events[done:])])


def joined(events: bytes) -> bytes:
    return rewritten(events, ALIKE, as_one, bytes)


def texts(run: re.Match[bytes]) -> list[bytes]:
    """Of each event of an ALIKE run, still escaped."""
    *name, start = run["head"].split(b"\n")
    lines = run[0].split(b"\n")[len(name) : -1 : len(name) + 2]
    return list(map(itemgetter(slice(len(start), len(b"\n\n") - len(run["tail"]))), lines))


def as_one(run: re.Match[bytes]) -> bytes:
    return b"".join([run["head"], *texts(run), run["tail"]])
