"""What the advisor is shown of a request, and which of it matters most when not all will fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from functools import cache
from itertools import chain, cycle, groupby, islice, pairwise
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from advisor_gate.gate import agents
from advisor_gate.gate.actions import Actions, ends
from advisor_gate.gate.conversation import Body, Entry, EntryKind
from advisor_gate.gate.forms import written

_WRITING_TOOL = re.compile(
    r"edit|write|patch|replace|create|insert|update|delete|remove|cancel|book|send|apply|save|move|set_",
    re.IGNORECASE,
)
_WRITING_COMMAND = re.compile(
    r"<<|\b(?:sed|perl) -\w*i|\b(?:tee|patch|mv|cp|edit|create|insert|str_replace|apply_patch|write\w*)\b"
    r"|git (?:apply|checkout|restore|revert)|(?<![\d=>-])>>? ?(?!/dev/null)[\w./~$\"']"
)
_TEST_RUNNER = (
    r"\b(?:pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|rspec|ctest|phpunit|run_?tests?)\b"
    r"|\b(?:npm|yarn|pnpm|cargo|go|make|mvn|gradlew?|dotnet|manage\.py) (?:run )?(?:test|check)\b|bin/test\b"
)
_CHECK = r"(?i)test|repro|verif|check|valid"
_TEST_FILE = r"(?:python[\d.]* |node |sh |\./)\S*(?:test|repro|verif)"
_RUN = r"\b(?:python[\d.]*|node|bash|sh|Rscript|ruby|java|make|cargo|go)[ \t]+\S|(?:^|[\s\"])\./\w"
_SIGNS = (_TEST_RUNNER, _CHECK, _TEST_FILE, _RUN)
_SHELL_BLOCK = re.compile(r"```\w{0,12}(?:bash|sh|shell)\w{0,12}[ \t]*\n")
_KINDS: tuple[EntryKind, ...] = ("assistant", "call")
_KIND = attrgetter("kind")
_RECENT_STEPS, _KEPT_CHECKS = 60, 3
_LONG_MESSAGE = 1000


class Worth(IntEnum):
    BOILERPLATE = auto()  # what precedes the work, and is not the user's
    OUTPUT = auto()
    PROSE = auto()
    COMMAND = auto()
    CHECK = auto()  # the latest tests with their output, and the latest output of all
    VITAL = auto()


class Evidence(Struct):
    conversation: list[Entry]
    held: list[Entry]
    reviewable: set[int]  # where the turns begin that another review may have been of


def _is_turn(entry: Entry) -> bool:
    return entry.kind in _KINDS


def gather(
    body: Body, actions: Actions, said: list[Entry], held: list[Entry], watches: Callable[[list[Entry]], bool]
) -> Evidence:
    """`said` is the conversation as the executor saw it."""
    conversation = [*body.instructions(), *_offer(body, actions)]
    reviewable = set()
    turn: list[Entry] = []
    for is_turn, run in groupby(said, _is_turn):
        entries = list(run)
        if is_turn:
            turn = entries
        elif turn:
            kinds, watched = set(map(_KIND, entries)), watches(turn)
            if kinds != {"result"} or watched:
                move = actions.move(turn)
                if move != "action" or "feedback" in kinds or watched:
                    reviewable.add(len(conversation) - len(turn))
                if move != "reply" and "result" not in kinds:
                    entries = [_as_output(entry, move == "action") for entry in entries]
        conversation += entries
    return Evidence(conversation, held or [Entry("assistant", "(an empty turn)")], reviewable)


def _as_output(entry: Entry, mid_work: bool) -> Entry:
    """An agent with no tool role gets a command's output as a user's message."""
    if entry.kind != "user":
        return entry
    voice = agents.voice(entry.text)
    return replace(entry, kind="result") if voice == "output" or (mid_work and voice == "user") else entry


def _offer(body: Body, actions: Actions) -> Iterator[Entry]:
    if body.tools:
        yield Entry("tools", ", ".join(tool.name for tool in body.tools))
    if stated := body.output_format():
        yield Entry("output format", stated)
    for tool in actions.submit_tools():
        yield Entry("output format", f"{tool.name} {str(tool.schema, errors='replace')}")


def with_commands_apart(evidence: Evidence) -> Evidence:
    """Parts the commands that an agent writes as text from its reasoning, since they are worth more."""
    if any(entry.kind == "call" for entry in evidence.conversation):
        return evidence
    apart = Evidence([], evidence.held, set())
    for at, entry in enumerate(evidence.conversation):
        if at in evidence.reviewable:
            apart.reviewable.add(len(apart.conversation))
        spans = list(_commands(entry.text)) if entry.kind == "assistant" else []
        if not spans:
            apart.conversation.append(entry)
            continue
        bounds = pairwise([0, *chain.from_iterable(spans), len(entry.text)])
        pieces = zip(cycle(_KINDS), (entry.text[start:end].strip("\n") for start, end in bounds))
        apart.conversation += [Entry(kind, text) for kind, text in pieces if text]
    return apart


def _commands(text: str) -> Iterator[tuple[int, int]]:
    """Reasoning quotes code too, so shell blocks are taken for the commands wherever there are any."""
    starts = [found.start() for found in _SHELL_BLOCK.finditer(text)]
    for start, following in pairwise([*starts, len(text)]):
        closing = text.rfind("\n```", start, following)
        yield start, following if closing < 0 else closing + len("\n```")
    if not starts and (form := next(written(text), None)):
        yield text.rfind("\n", 0, form.start) + 1, len(text)


def worths(conversation: Sequence[Entry]) -> list[Worth]:
    kinds = list(map(_KIND, conversation))
    turns = [at for at, kind in enumerate(kinds) if kind in _KINDS]
    began, last_turn = (turns[0], turns[-1]) if turns else (len(conversation),) * 2
    has_results = "result" in kinds
    of_the_work = {
        "call": Worth.COMMAND,
        "assistant": Worth.PROSE if "call" in kinds else Worth.COMMAND,
        "result": Worth.OUTPUT,
    }

    def worth(at: int) -> Worth:
        entry = conversation[at]
        if entry.kind in ("tools", "output format"):
            return Worth.CHECK
        if entry.kind == "feedback":
            return Worth.VITAL
        if entry.kind == "user" and agents.voice(entry.text) not in ("note", "output"):
            # Where we recognise no output at all, the long messages in the middle are likely to be it.
            doubtful = not has_results and began < at < last_turn and len(entry.text) > _LONG_MESSAGE
            return Worth.OUTPUT if doubtful else Worth.VITAL
        return Worth.BOILERPLATE if at < began else Worth.OUTPUT

    found = [(at >= began and of_the_work.get(kind)) or worth(at) for at, kind in enumerate(kinds)]
    for at in _checks(conversation):
        if found[at] is not Worth.VITAL and not is_edit(conversation[at]):
            found[at] = Worth.CHECK
    return found


def is_edit(entry: Entry) -> bool:
    return entry.kind == "call" and bool(
        _WRITING_TOOL.search(entry.name) or _WRITING_COMMAND.search(ends(entry.text))
    )


@cache
def _all_signs() -> Any:
    """RE2 looks for them all in one pass. It loads at the first transcript that must be trimmed."""
    import re2

    signs = re2.Set.SearchSet()
    for sign in _SIGNS:
        signs.Add(sign)
    signs.Compile()
    return signs


def _signs_in(command: str) -> set[str]:
    return {_SIGNS[number] for number in _all_signs().Match(command) or ()}


def _checks(conversation: Sequence[Entry]) -> Iterator[int]:
    """The last output is often housekeeping, so the last tests are looked for too."""
    calls = [at for at, entry in enumerate(conversation) if entry.kind == "call"][-_RECENT_STEPS:]
    steps = [
        (_signs_in(ends(conversation[step[0]].text)), step)
        for step in sorted(_steps(conversation, calls[0]) if calls else (), reverse=True)
    ]

    def latest(count: int, *signs: str) -> Iterator[list[int]]:
        return islice((step for found, step in steps if found.issuperset(signs)), count)

    for step in (
        *latest(1),
        *latest(2, _TEST_RUNNER),
        *latest(2, _TEST_FILE),
        *latest(_KEPT_CHECKS, _CHECK, _RUN),
        *latest(1, _RUN),
    ):
        yield from step


def _steps(conversation: Sequence[Entry], start: int) -> Iterator[list[int]]:
    """Each call's position, and those of its output."""
    steps: dict[str, list[int]] = {}
    latest = ""
    for at, entry in enumerate(conversation[start:], start):
        if entry.kind == "call":
            if entry.id in steps:
                yield steps.pop(entry.id)
            steps[latest := entry.id] = [at]
        elif entry.kind == "result" or (entry.kind == "user" and steps and not latest):
            steps.get(entry.id or latest, []).append(at)
    yield from steps.values()
