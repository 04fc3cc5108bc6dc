"""What this process has done, with no conversation text. Unlike the store, it is never shared or down."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from advisor_gate.gate import cost
from advisor_gate.gate.cost import Spend
from advisor_gate.gate.events import Outcome
from advisor_gate.state.task import Update
from advisor_gate.trail.story import QUESTION, Standing, decide

# A task that goes on after this many others have had a turn is counted again.
_REMEMBERED = 10_000


class LastReview(NamedTuple):
    time: float
    outcome: Outcome
    problem: str
    status: int | None  # the advisor's last HTTP status


@dataclass(slots=True)
class RouteTotals:
    outcomes: Counter[str] = field(default_factory=Counter)  # see `_counted_as`
    spend: list[Spend] = field(default_factory=list)
    unpriced: int = 0  # tasks whose dollars are missing, in whole or in part
    unreviewed_because: str = ""  # of the latest claim with no verdict
    last_review: LastReview | None = None


@dataclass(slots=True)
class _Task:
    standing: Standing = field(default_factory=Standing)
    unpriced: bool = False


def _counted_as(standing: Standing) -> str:
    """Questions are kept apart from the open tasks, which go unreviewed if their pod ends."""
    return QUESTION if standing.reason == QUESTION else standing.outcome


class Own:
    def __init__(self) -> None:
        self.routes: dict[str, RouteTotals] = defaultdict(RouteTotals)  # by gated model
        self.watchers: list[Callable[[], object]] = []  # each is called after every change
        self.tasks: OrderedDict[str, _Task] = OrderedDict()  # the most recently active last

    def add(self, update: Update) -> None:
        assert update.origin
        totals, task = self.routes[update.origin.route], self.tasks.get(update.task)
        if task is None and update.prompt is not None:
            task = self.tasks[update.task] = _Task()
            totals.outcomes["open"] += 1
            if len(self.tasks) > _REMEMBERED:
                self.tasks.popitem(last=False)
        if update.spend:
            totals.spend = cost.merged([*totals.spend, *update.spend])
        if task:
            self.tasks.move_to_end(update.task)
            totals.outcomes[_counted_as(task.standing)] -= 1
            for step in update.steps:
                task.standing = decide(task.standing, step, update.origin.mode == "shadow")
                if step.reason and task.standing.outcome == "unreviewed":
                    totals.unreviewed_because = step.reason
            totals.outcomes[_counted_as(task.standing)] += 1
            if not task.unpriced and any(each.usd is None for each in update.spend):
                task.unpriced, totals.unpriced = True, totals.unpriced + 1
        for watcher in self.watchers:
            watcher()


OWN = Own()
