"""Which turns get a review."""

from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import Literal

from advisor_gate.gate.conversation import Ending, Entry, History, is_assistant, visible_text
from advisor_gate.gate.policy import Policy, compile_pattern

Trigger = Literal["no_tool_call", "pattern", "tool_call", "stall"]
Release = Literal["at_start", "at_first_call", "at_end"]


def _reaches(count: int, things: Iterator[object]) -> bool:
    """Stops decoding the history as soon as the answer is known."""
    return sum(1 for _ in islice(things, count)) == count


def _has_enough_results(policy: Policy, history: History) -> bool:
    results = (entry for message in history for entry in message if entry.kind == "result")
    return _reaches(policy.gate_min_tool_results, results)


def stall_is_due(policy: Policy, history: History, already_checked: bool) -> bool:
    if already_checked or not 0 < policy.gate_stall_turns <= len(history):
        return False
    # The Responses API spreads one turn over several items, so a turn is a run of them.
    runs = groupby((message for message in history if message), is_assistant)
    return _reaches(policy.gate_stall_turns, (run for assistant, run in runs if assistant))


def release_point(policy: Policy, history: History, stall_due: bool) -> Release:
    """The earliest moment at which a turn is known not to trip the gate."""
    if stall_due or policy.gate_trigger != "no_tool_call":
        return "at_end"
    return "at_first_call" if _has_enough_results(policy, history) else "at_start"


def fired(
    policy: Policy, history: History, ending: Ending, turn: Callable[[], list[Entry]], stall_due: bool
) -> Trigger | None:
    """`turn` decodes the whole reply, which the default trigger never needs."""
    if ending.interrupted:
        return None
    match policy.gate_trigger:
        case "no_tool_call":
            tripped = not ending.called and _has_enough_results(policy, history)
        case "pattern":
            tripped = _matches(policy, visible_text(turn()))
        case "tool_call":
            tripped = ending.called and any(
                entry.kind == "call"
                and entry.name == policy.gate_trigger_tool
                and _matches(policy, entry.text)
                for entry in turn()
            )
    if tripped:
        return policy.gate_trigger
    return "stall" if stall_due else None


def _matches(policy: Policy, text: str) -> bool:
    pattern = policy.gate_trigger_pattern
    return pattern is None or compile_pattern(pattern).search(text) is not None
