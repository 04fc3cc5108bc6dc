"""The promises of the fault run, judged only by what clients and providers saw, and by the gate's log.

Every message carries a mark: <U…> a user's or a tool's, <R…> an executor's reply, <P…> the plan that
sent back the reply of the same number. A conversation is then just a list of marks.
"""

import itertools
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.faults.config import KEYS, MAX_JUDGE_CALLS, MAX_REVIEWS

MARK = re.compile(r"<[URP]\d{9}>")
KEY = re.compile(r"sk-[a-z0-9]+")


@dataclass(eq=False)
class Attempt:
    """One request of a client."""

    id: str
    rng: random.Random = field(repr=False)
    key: str
    model: str
    session: str | None
    own: list  # the marks that the client sent
    owed: list  # those, with every remembered REDO in its place
    replies: list = field(default_factory=list, repr=False)
    faults: list = field(default_factory=list)
    reached: object = field(default=None, repr=False)  # called with each stage that the request gets to

    @property
    def budget(self):
        return self.model, self.session or self.id


@dataclass(eq=False)
class Said:
    """One reply of the executor."""

    mark: str
    attempt: Attempt
    context: list  # the marks that the executor had read
    text: str = ""
    final: bool = False
    whole: bool = True
    discarded: bool = False
    served: bool = False


def plan_for(mark):
    return mark.replace("R", "P")


def _marks(texts):
    found = (mark for text in texts for mark in MARK.findall(text))
    return [mark for mark, _ in itertools.groupby(found)]


class Referee:
    def __init__(self):
        self.seen, self.broken, self.examples = Counter(), Counter(), {}
        self.attempts, self._said = {}, {}
        self._numbers = itertools.count()
        self._asked, self._acted_on, self._logged = defaultdict(set), defaultdict(set), Counter()
        self._verdicts = Counter()

    def check(self, promise, kept, *evidence):
        self.broken[promise] += not kept
        if not kept:
            self.examples.setdefault(promise, evidence)

    def mark(self, kind):
        return f"<{kind}{next(self._numbers):09}>"

    def executor_asked(self, host, request):
        attempt = self.attempts[request.json["user"]]
        allowed = {"main": {attempt.key}, "spare": {KEYS["SPARE_KEY"]}, "stranger": set()}[host]
        self._check_keys(host, request, allowed)
        context = _marks(part.text for part in request.history)
        self._check_context(attempt, context)
        said = Said(self.mark("R"), attempt, context)
        attempt.replies.append(self._said.setdefault(said.mark, said))
        self.seen[f"executor calls to {host}"] += 1
        return said

    def _check_keys(self, host, request, allowed):
        keys = set(KEY.findall(" ".join([*request.headers.values(), request.raw.decode()])))
        self.check("a credential reaches only its own host", keys == allowed, host, keys, allowed)

    def _check_context(self, attempt, context):
        rest = list(context)
        for plan in [mark for mark in context if mark[1] == "P"]:
            said = self._said[plan.replace("P", "R")]
            origin = said.attempt
            said.discarded = True
            self._check_discarded(said)
            self._acted(said)
            ours = (origin.key, origin.model) == (attempt.key, attempt.model)
            ours = ours and origin.own == attempt.own[: len(origin.own)]
            self.check("a plan stays with its caller and conversation", ours, plan, origin, attempt)
            if plan in attempt.owed:
                self.seen["plans restored"] += 1
                continue
            # A REDO whose re-run the client has not had. It belongs right after the request that got it.
            at = rest.index(plan)
            if rest[at - 2 : at] == [origin.own[-1], said.mark]:
                del rest[at - 1 : at + 1]
        once = len(set(context)) == len(context)
        self.check("a plan is restored once, in its place", once and rest == attempt.owed, context, attempt)

    def advisor_asked(self, request):
        self._check_keys("judge", request, {KEYS["JUDGE_KEY"]})
        marks = _marks([request.text])
        held = self._said[marks[-1]]
        self.check("the advisor reads what the executor read", marks[:-1] == held.context, marks, held)
        self.check("a broken turn is never reviewed or served", held.whole, held)
        asked = self._asked[held.attempt.budget]
        asked.add(held.mark)
        self.check("no budget is overdrawn", len(asked) <= MAX_JUDGE_CALLS, "calls", held)
        return held

    def advisor_decided(self, held):
        self._verdicts[held.attempt.budget] += 1

    def _acted(self, said):
        acted_on = self._acted_on[said.attempt.budget]
        acted_on.add(said.mark)
        self.check("no budget is overdrawn", len(acted_on) <= MAX_REVIEWS, "verdicts", acted_on, said)

    def _check_discarded(self, said):
        self.check("no discarded byte or plan reaches a client", not (said.discarded and said.served), said)

    def client_got(self, attempt, received, turn):
        """The reply that the client now has in full, if any. `turn` is None if the connection broke."""
        text = received.decode(errors="replace")
        marks, own = set(MARK.findall(text)), {said.mark: said for said in attempt.replies}
        self.check("no discarded byte or plan reaches a client", marks <= own.keys(), marks, attempt)
        self.check("a credential reaches only its own host", not KEY.search(text), "client", text)
        for mark in marks & own.keys():
            own[mark].served = True
            self._check_discarded(own[mark])
        if turn is None:
            return None
        self.seen[f"answered {turn.status} {turn.source}"] += 1
        if turn.status != 200 or turn.error or not turn.json:
            self._check_failure(attempt, turn)
            return None
        said = attempt.replies[-1]
        intact = said.whole and turn.text == said.text and turn.json["model"] == attempt.model
        self.check("a broken turn is never reviewed or served", intact, turn, said)
        if turn.source == "advisor_approve":
            self._acted(said)
        elif attempt.model.startswith("closed") and said.final and turn.source != "advisor_redo":
            spent = self._verdicts[attempt.budget] >= MAX_REVIEWS
            self.check("a closed gate stays closed until its reviews are spent", spent, turn, said)
        return said

    def _check_failure(self, attempt, turn):
        # A busy machine can cross a time limit with no help from us.
        explained = attempt.faults or re.search(r"_ms\)|max_judge_calls", turn.error or "")
        self.check("a request fails only for a reason", explained and turn.error, turn, attempt)

    def gate_logged(self, line):
        surprise = line["event"] in ("internal_error", "library_warning", "store_error", "not_json")
        self.check("the log has no surprise or secret", not surprise and not KEY.search(str(line)), line)
        if line["event"] == "review":
            self.seen[f"reviews {line['verdict'] or line['outcome']}"] += 1
            if line["verdict"] and line["session"]:
                self._logged[budget := (line["route"], line["session"])] += 1
                self.check("no budget is overdrawn", self._logged[budget] <= MAX_REVIEWS, line)
