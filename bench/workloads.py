"""The kinds of work, and the turns that make up a round of each."""

import asyncio
import random
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count, cycle, islice
from typing import Literal

from bench import clients, conversations, replies
from bench.clients import Protocol
from bench.conversations import (
    CONVERSATION_MARK,
    NEXT_CALL,
    STYLES,
    TURN_MARK,
    Conversation,
    Style,
)
from bench.gates import EXECUTOR, OURS, Gate
from bench.redos import Tasks
from bench.turns import Turn

KB, MB = 10**3, 10**6
_numbers = count(1)


@dataclass(frozen=True)
class Workload:
    """
    - held: the session has its review left, and the turn ends in a tool call.
    - approve, redo: the turn claims to be done, in a new session.
      With `later`, the session has had one turn, three steps back, which is not measured.
    - live: a REDO, three steps back, has spent the review. Our gate puts its plan back.
    - passed: the request names a model that is not gated.
    - tasks: the next task of a conversation whose `earlier_tasks` were each sent back.
    """

    kind: Literal["held", "live", "approve", "redo", "passed", "tasks"]
    size: int = 400 * KB
    events: int = 400
    turns: int = 30
    protocol: Protocol = "anthropic"
    styles: tuple[Style, ...] = STYLES
    gap: float = 0
    pause: float = 0  # Seconds before each turn.
    together: bool = False  # All of a round's turns are in flight at once.
    later: bool = False
    other_plans: int = 0
    earlier_tasks: int = 0
    translated_to: Protocol | None = None  # The executor's protocol, if it is not the client's.

    @property
    def executor_protocol(self) -> Protocol:
        return self.translated_to or self.protocol


@dataclass(frozen=True)
class _Script:
    """One conversation, rendered once. Each turn fills in its marks."""

    body: bytes
    earlier_body: bytes  # The request three steps back.
    call: list[bytes]
    claim: list[bytes]
    earlier_call: list[bytes]


class Sessions:
    """Makes a workload's turns for one gate."""

    def __init__(self, workload: Workload, seed: int, gate: Gate) -> None:
        self.workload, self.seed, self.gate = workload, seed, gate
        self._calls: dict[int, bytes] = {}
        self._tasks = Tasks(next(_numbers), seed)
        width = workload.turns if workload.together else len(workload.styles)
        self.sessions = [(next(_numbers), style) for style in islice(cycle(workload.styles), width)]

    def preparation(self) -> list[Turn]:
        """The earlier turns that put the gate's store in the state that the workload needs."""
        work = self.workload
        turns = [self._tasks.next() for _ in range(work.earlier_tasks)]
        if not self.gate.reviews:
            return []
        if work.other_plans:
            others = Workload("redo", 20 * KB, 50, work.other_plans, work.protocol)
            turns += Sessions(others, self.seed, self.gate).round()
        if work.kind == "live":
            for number, style in self.sessions:
                script = self._script(style)
                events = [script.claim, script.earlier_call]
                turns.append(replace(self._turn(number, style, script.earlier_body, events), verdict="REDO"))
        return turns

    def round(self) -> list[Turn]:
        work = self.workload
        turns = [self._next(number, style) for number, style in islice(cycle(self.sessions), work.turns)]
        finish = asyncio.Barrier(len(turns)) if work.together and not work.gap else None
        return [replace(turn, gap=work.gap, finish=finish) for turn in turns]

    def _next(self, number: int, style: Style) -> Turn:
        if (kind := self.workload.kind) == "tasks":
            return self._tasks.next()
        script = self._script(style)
        if kind == "passed":
            body = script.body.replace(f'"{clients.MODEL}"'.encode(), f'"{EXECUTOR}"'.encode(), 1)
            return self._turn(number, style, body, [script.call])
        if kind in ("approve", "redo"):
            return self._reviewed(next(_numbers), style, script)
        if kind == "held":
            return replace(self._following(number, style, script), held=self.gate.holds)
        # A claim would be reviewed if the gate had forgotten that the review is spent.
        turn = self._turn(number, style, script.body, [script.claim])
        return replace(turn, held=False, plans=int(self.gate.name == OURS))

    def _reviewed(self, number: int, style: Style, script: _Script) -> Turn:
        redo = self.workload.kind == "redo"
        spelt = partial(_respelled, number=number) if redo else bytes
        turn = self._turn(number, style, spelt(script.body), [script.claim, script.call][: 1 + redo])
        earlier = self._turn(number, style, spelt(script.earlier_body), [script.earlier_call])
        return replace(
            turn, verdict="REDO" if redo else "APPROVE", earlier=earlier if self.workload.later else None
        )

    def _following(self, number: int, style: Style, script: _Script) -> Turn:
        """The request answers the call that its session was last given, and the reply makes a new one."""
        made = f"{NEXT_CALL[:-8]}{next(_numbers):08}".encode()
        events = [event.replace(NEXT_CALL.encode(), made) for event in script.call]
        return replace(self._turn(number, style, script.body, [events]), given=self._calls)

    def _script(self, style: Style) -> _Script:
        work = self.workload
        return _script(self.seed, work.protocol, work.executor_protocol, style, work.size, work.events)

    def _turn(self, number: int, style: Style, body: bytes, events: list[list[bytes]]) -> Turn:
        protocol = self.workload.protocol
        for mark, value in ((CONVERSATION_MARK, number), (TURN_MARK, next(_numbers))):
            body = body.replace(mark.encode(), mark.replace("00000000", f"{value:08}").encode(), 1)
        headers = clients.headers(protocol, style, f"5e551040-0000-4000-8000-{number:012}")
        return Turn(protocol, clients.path(protocol, style), headers, body, number, events)


def _respelled(body: bytes, number: int) -> bytes:
    """The same conversation in new bytes, since our gate caches the digest of a message that it has seen."""
    blanks = bytes(b" \t\n\r"[number >> shift & 3] for shift in range(0, 16, 2))
    return body.replace(b'{"role":', b'{"role":' + blanks)


@lru_cache(maxsize=24)
def _script(seed: int, protocol: Protocol, spoken: Protocol, style: Style, size: int, length: int) -> _Script:
    # JSON's overhead depends on the style, so a sample finds the content that comes to `size` bytes.
    sample = min(size, 2 * MB)
    chars = sample
    for _ in range(3):
        chars = chars * sample // len(clients.body(protocol, _history(seed, style, chars)[1]))
    earlier, now = _history(seed, style, chars * size // sample)

    request = clients.request(spoken, now)

    def events(step: conversations.Step) -> list[bytes]:
        return replies.events(spoken, step, request)

    rng = random.Random(f"{seed} {style.name} reply")
    return _Script(
        body=clients.body(protocol, now),
        earlier_body=clients.body(protocol, earlier),
        call=events(conversations.reply(rng, now, length, final=False)),
        claim=events(conversations.reply(rng, now, length, final=True)),
        earlier_call=events(now.steps[len(earlier.steps)]),
    )


def _history(seed: int, style: Style, chars: int) -> tuple[Conversation, Conversation]:
    """A conversation, and the same one three steps later."""
    rng = random.Random(f"{seed} {style.name}")
    earlier = conversations.conversation(rng, style, chars)
    *steps, last = (
        conversations.working_step(rng, style, earlier.tools, n, min(600, chars // 50)) for n in range(3)
    )
    return earlier, earlier.then(*steps, conversations.marked(last))
