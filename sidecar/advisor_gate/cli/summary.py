"""What `advisor-gate run` says when its agent exits. A gate that reviewed nothing says why."""

import shlex
from collections import Counter
from collections.abc import Iterator

from advisor_gate.config.resolve import Gate
from advisor_gate.config.schema import State
from advisor_gate.gate import cost
from advisor_gate.gate.conversation import open_calls
from advisor_gate.gate.events import Arrived, Ended, Event, Reviewed
from advisor_gate.telemetry import sightings
from advisor_gate.telemetry.scene import Scene
from advisor_gate.trail import words
from advisor_gate.trail.own import OWN

_FIXES = {
    "max_reviews": "raise --max-reviews",
    "upstream_error": "try `advisor-gate check --probe`, with the same options",
    "rerun_live": "pass --set review_rerun=true",
    "hidden_history": "make the agent send its whole conversation, with no previous_response_id",
    "store_failed": "see the state file, with --log FILE",
    "unreadable": "the gate could not read the request or the reply",
}


def _word(text: str) -> str:
    """The agent's text, safe to show in a terminal and to paste into a shell."""
    return shlex.quote(words.visible(" ".join(text[:256].split())))


class Summary:
    def __init__(self, gate: Gate, agent_kind: str) -> None:
        self._gate, self._agent_kind = gate, agent_kind
        self._turns = self._sides = self._refused = 0
        self._results, self._unreviewed = Counter[str](), Counter[str]()
        self._problem = ""
        self._working: set[int] = set()  # the requests under way that are the agent's own work
        self._last: Ended | None = None
        self.task: tuple[State, str] | None = None  # the latest, and where it is stored

    def hear(self, scene: Scene, event: Event) -> None:
        match event:
            case Arrived(side=None):
                self._working.add(id(scene))
                self.task = scene.snapshot.state, scene.task
            case Reviewed():
                self._results[event.verdict.word if event.verdict else event.outcome] += 1
                self._problem = event.problem or self._problem
            case Ended():
                self._turns += event.source is not None
                self._refused += event.refused
                if event.unreviewed:
                    self._unreviewed[event.unreviewed] += 1
                if id(scene) in self._working:
                    self._working.remove(id(scene))
                    self._last = event
                else:
                    self._sides += 1

    def lines(self) -> Iterator[str]:
        results, reviews = self._results, self._results.total()
        if self._turns:
            failures = [outcome for outcome in results if outcome not in ("approve", "redo")]
            failed = f"{sum(results[each] for each in failures)} failed"
            sent_back = "would be sent back" if self._gate.policy.mode == "shadow" else "sent back"
            yield (
                f"{words.plural(self._turns, 'turn')}, {words.plural(reviews, 'review')}: "
                f"{results['approve']} approved, {results['redo']} {sent_back} (REDO), {failed}"
                + (f" ({', '.join(failures)}: {self._problem})" if failures else "")
                + (". Details: advisor-gate tasks" if reviews else "")
            )
        if spend := [each for route in OWN.routes.values() for each in route.spend]:
            dollars, unpriced = cost.by_role(spend), cost.unpriced(spend)
            about = "about " * any(each.estimated and each.usd for each in spend)
            missing = f"; no price is known for {', '.join(unpriced)}" if unpriced else ""
            yield f"cost: {about}{words.total(dollars, unpriced)} ({words.roles(dollars)}){missing}"
        if self._refused:
            yield "the work was refused, since it was not approved"
        else:
            for reason, claims in self._unreviewed.items():
                fix = f"; {_FIXES[reason]}" if reason in _FIXES else ""
                yield f"{words.plural(claims, 'final answer')} had no verdict ({reason}){fix}"
        if not reviews and not self._unreviewed:
            yield f"nothing was reviewed: {self._why_idle()}"

    def _why_idle(self) -> str:
        policy, last = self._gate.policy, self._last
        if last is None:
            return self._why_no_work()
        if not last.rounds:
            return f"the agent's last request got no turn: {last.error or 'it left first'}"
        turn = last.rounds[-1].turn
        if turn.ending.interrupted:
            return "the agent's last turn stopped early, at a token limit or a refusal, so it claimed nothing"
        calls = open_calls(turn.entries)
        if calls:
            name = _word(calls[-1].name)
            fix = f"--submit-tool {name}" if policy.auto else f"--trigger auto --submit-tool {name}"
            return f"the agent ended on a call to {name}. If that is how it finishes, pass {fix}"
        if not policy.auto:
            return f'its last turn did not trip gate_trigger = "{policy.gate_trigger}"; pass --trigger auto'
        return (
            "the agent's last turn asked a question, or gave a command, and claimed nothing. "
            "To review every reply, pass --trigger no_tool_call"
        )

    def _why_no_work(self) -> str:
        gate, kind = self._gate, self._agent_kind
        strays = [asked for asked, _ in sightings.ASKED.most_common() if asked[0] != gate.id]
        if self._sides and not strays:
            return (
                "every request was taken for a side request, such as a title or a subagent; "
                "pass --set review_without_tools=true or --set review_subagents=true"
            )
        if not strays:
            variable, other = ("ANTHROPIC", "chat") if kind == "anthropic" else ("OPENAI", "anthropic")
            return (
                f"no request reached the gate, at ${variable}_BASE_URL. If the agent speaks another "
                f"protocol, pass --kind {other}, or --agent-kind {other} to keep the executor's; if it "
                "ignores that variable, as Codex does, give it the URL as a setting"
            )
        model, spoken = strays[0]
        speaks, flag = (
            ("", "") if spoken == kind else (f" and speaks {spoken}, not {kind}", f" --kind {spoken}")
        )
        return (
            f"the agent asked for the model {_word(model)}, not {gate.id}{speaks}; "
            f"pass --executor {_word(model)}{flag}"
        )
