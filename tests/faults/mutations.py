"""`python -m tests.faults.mutations [NAME...]`

Shows that the fault run can fail. Each mutation takes one safeguard out of a throw-away copy of the gate,
and the run must then report the promise that the safeguard keeps.
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import uvloop

import advisor_gate
from tests.faults import promises
from tests.faults.run import run


@dataclass
class Mutation:
    promise: str
    file: str
    old: str
    new: str
    policies: tuple = ("open", "auto")
    turns: int = 15_000  # at most: a run ends when its promise breaks


MACHINE, MEMORY, TURN = "gate/machine.py", "gate/memory.py", "engine/turn.py"
MUTATIONS = {
    "counting-ids-are-trusted": Mutation(
        promises.OWN_PLAN, "state/memory.py", "merged(", "merged(None if rounds[-1].turn.ending.called else "
    ),
    "the-same-words-are-trusted": Mutation(
        promises.OWN_PLAN,
        "state/memory.py",
        "merged(",
        "merged(None if not rounds[-1].turn.ending.called else ",
    ),
    "links-ignore-the-caller": Mutation(promises.OWN_PLAN, MEMORY, '"link", caller.owner,', '"link",'),
    "an-edit-loses-the-plan": Mutation(
        promises.RESTORED, MEMORY, 'return [exact, key("link", caller.name, mark.loose)]', "return [exact]"
    ),
    "a-new-token-loses-the-plan": Mutation(
        promises.RESTORED, "gate/caller.py", "key(self.tenant, self.session,", "key(self.owner, self.session,"
    ),
    "a-failed-re-run-loses-the-answer": Mutation(
        promises.NO_WORSE, MACHINE, "if self.sent_back:", "if False:"
    ),
    "a-refused-plan-stays": Mutation(
        promises.NO_WORSE, MACHINE, '"refused" and call.plans', '"refused" and False'
    ),
    "the-advisor-gets-one-try": Mutation(
        promises.PATIENT, "providers/advisor.py", "if again and pause:", "if False:"
    ),
    "retry-after-is-ignored": Mutation(
        promises.PATIENT, "providers/advisor.py", "max(pause, attempt.result.retry_after)", "pause"
    ),
    "any-verdict-approves": Mutation(promises.VERDICT, MACHINE, 'verdict.word == "approve"', "verdict.word"),
    "the-first-round-is-served": Mutation(promises.UNSEEN, TURN, "if each is command.round", "if each"),
    "discarded-calls-get-no-result": Mutation(
        promises.VALID, "protocols/chat/protocol.py", "*results, *between", "*between"
    ),
    "the-advisor-sees-no-plans": Mutation(
        promises.SAME_STORY, "gate/reading.py", "self.body.history, redos)", "self.body.history, [])"
    ),
    "any-end-finishes-a-turn": Mutation(
        promises.WHOLE, "protocols/reader.py", "if self._stopped:", "if True:"
    ),
    "reservations-do-not-count": Mutation(
        promises.BUDGET, "gate/budget.py", " + sum(not held.step for held in live)", ""
    ),
    "no-session-has-no-bound": Mutation(
        promises.BUDGET, "gate/reading.py", "Ledger(reviews=link.redos,", "Ledger(reviews=0,", ("open",)
    ),
    "a-closed-gate-fails-open": Mutation(
        promises.CLOSED, MACHINE, "if failed and self._closed:", "if False:", ("closed", "auto-closed")
    ),
    "an-open-gate-fails-closed": Mutation(
        promises.EXPLAINED, MACHINE, "if failed and self._closed:", "if failed:"
    ),
    "approval-is-optional": Mutation(
        promises.APPROVED, MACHINE, "if self._strict and claim:", "if False:", ("auto-approval",)
    ),
    "renaming-spoils-the-json": Mutation(
        promises.READABLE,
        "protocols/reader.py",
        "replace(name, self._model)",
        "replace(name, self._model[1:])",
    ),
    "a-held-turn-has-no-limit": Mutation(
        promises.NO_HANG, "engine/executor.py", "502, idle, total)", '502, ("never", 10**9))'
    ),
    "fallbacks-get-the-callers-key": Mutation(
        promises.KEYS_STAY, "providers/pool.py", "if upstream.origin != first.origin:", "if False:"
    ),
    "the-log-names-the-key": Mutation(
        promises.CLEAN_LOG, TURN, "session=reading.caller.session", "session=reading.caller.owner"
    ),
    "shadow-reviews-keep-their-bytes": Mutation(
        promises.AT_REST, TURN, "self._exchange.share.release()", "pass", ("shadow",), turns=500
    ),
    "shadow-reviews-never-end": Mutation(
        promises.BASELINE, TURN, "self._end(interruption)", "await asyncio.Future()", ("shadow",), turns=500
    ),
}


def mutated(mutation, folder):
    source, package = Path(advisor_gate.__file__).parent, folder / "source/advisor_gate"
    # Another test's process may be writing bytecode at this moment.
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    text = (package / mutation.file).read_text()
    if text.count(mutation.old) != 1:
        raise click.ClickException(f"{mutation.file} must have {mutation.old!r} once: update the mutation")
    (package / mutation.file).write_text(text.replace(mutation.old, mutation.new))
    return package.parent


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(MUTATIONS), metavar="[NAME]...")
@click.option("--seed", default=1, show_default=True)
def main(names, seed):
    missed = False
    for name in names or MUTATIONS:
        mutation = MUTATIONS[name]
        with tempfile.TemporaryDirectory() as folder:
            source = mutated(mutation, Path(folder))
            running = run(
                mutation.turns, seed, Path(folder), mutation.policies, source, stop_at=mutation.promise
            )
            referee, _, _ = uvloop.run(running)
        caught, turns = referee.broken[mutation.promise], referee.seen["turns"]
        missed = missed or not caught
        print(f"{'caught' if caught else 'MISSED'} {name:34} {turns:5} turns: {mutation.promise}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
