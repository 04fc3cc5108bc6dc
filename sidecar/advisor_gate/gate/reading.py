"""One request, as the gate's decisions see it."""

from dataclasses import dataclass

from msgspec import Raw, json

from advisor_gate.gate import evidence, transcript, version_1
from advisor_gate.gate.actions import Actions
from advisor_gate.gate.agents import claude_code
from advisor_gate.gate.budget import Ledger
from advisor_gate.gate.caller import Caller, key
from advisor_gate.gate.conversation import Body, Entry, Headers
from advisor_gate.gate.memory import Link
from advisor_gate.gate.outline import Outline
from advisor_gate.gate.policy import Policy
from advisor_gate.gate.question import Question, instructions
from advisor_gate.gate.redo import Redo, restored_entries
from advisor_gate.gate.trigger import Triggers


@dataclass(slots=True)
class Reading:
    policy: Policy
    body: Body
    outline: Outline
    actions: Actions
    caller: Caller

    @classmethod
    def of(cls, policy: Policy, model: str, client: str, headers: Headers, body: Body) -> "Reading":
        outline = Outline(body.history)
        caller = Caller(policy, model, client, headers, body, outline)
        return cls(policy, body, outline, Actions(policy, body, outline), caller)

    def triggers(self, link: Link, rerun: bool = False) -> Triggers:
        return Triggers(
            self.policy, self.outline, self.actions, link.task.turns, link.approved and not rerun, rerun
        )

    def evidence(self, link: Link, redos: list[Redo], held: list[Entry]) -> evidence.Evidence:
        said = restored_entries(self.body.history, redos)
        return evidence.gather(self.body, self.actions, said, held, self.triggers(link).watches)

    def question(self, link: Link, redos: list[Redo], held: list[Entry], most_chars: int) -> Question:
        parts = transcript.render(self.evidence(link, redos, held), most_chars)
        # Writing to a cache costs extra, and most conversations have one review.
        again = link.reviewed or bool(redos)
        return Question(instructions(self.policy), [Raw(json.encode(part)) for part in parts], again)

    def budget_key(self, link: Link) -> str | None:
        """None gives the request a budget of its own."""
        caller, scope = self.caller, self.policy.scope
        if scope == "task":
            return None if link.task.twinned else key("task budget", caller.tenant, link.task.id)
        if scope == "conversation":
            return key("budget", caller.owner, version_1.opening(self.body.history), caller.subagent)
        if caller.session is None:
            return None
        prompt = [caller.headers.get(claude_code.PROMPT_ID)] if scope == "prompt" else []
        return key("budget", caller.tenant, caller.session, *prompt, caller.subagent)

    def shown(self, link: Link) -> Ledger:
        """What the conversation has spent. It bounds the REDOs of a caller that has no budget of its own."""
        task = link.task
        if self.policy.scope == "task":
            return Ledger(reviews=task.redos, steps=task.steps, stall_checked=task.twinned and task.checked)
        if self.caller.session:
            return Ledger()
        return Ledger(reviews=link.redos, steps=task.steps, stall_checked=self.policy.auto and task.checked)
