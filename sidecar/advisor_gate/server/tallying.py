"""Keeps the pod's tally: served while the gate runs, and left in a file that outlives it.

The file is rewritten soon after each change, so that even a gate that is killed leaves a recent one.
"""

import asyncio
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from advisor_gate.gate import cost
from advisor_gate.telemetry import sightings
from advisor_gate.telemetry.log import log, printable
from advisor_gate.telemetry.tally import VARIABLE, ModelTally, OtherModel, Review, Tally
from advisor_gate.trail.own import OWN, RouteTotals

_SAVE_SECONDS = 0.5
# Kubernetes keeps 4 KiB of a termination message.
_MOST_CHARACTERS = 160


def _added(before: ModelTally, now: RouteTotals, unreviewed_at: float) -> ModelTally:
    # A task that an earlier process left open is opened again by its next turn.
    outcomes = Counter(before.outcomes | {"open": 0}) + now.outcomes
    usd = {
        role: round(before.cost_usd.get(role, 0) + (spent or 0), 9)
        for role, spent in cost.by_role(now.spend).items()
    }
    review = before.last_review
    if last := now.last_review:
        failure = "" if last.outcome == "decided" else last.outcome
        review = Review(last.time, failure, last.status or 0, printable(last.problem, _MOST_CHARACTERS))
    return ModelTally(
        dict(outcomes),
        {role: dollars for role, dollars in usd.items() if dollars},
        before.unpriced + now.unpriced,
        now.unreviewed_because or before.unreviewed_because,
        review,
        unreviewed_at or before.unreviewed_at,
    )


class Tallier:
    def __init__(self, gated: Callable[[], Container[str]]) -> None:
        self._gated = gated
        self._earlier = Tally({})
        self._other_turns = 0
        # For each gated model, how many tasks are unreviewed and when that last grew.
        self._unreviewed = defaultdict[str, tuple[int, float]](lambda: (0, 0))
        self._saving: asyncio.TimerHandle | None = None

    def encoded(self) -> bytes:
        earlier, gated = self._earlier, self._gated()
        others = Counter[str]()
        for (model, _), turns in sightings.ASKED.items():
            others[model] += turns if model not in gated else 0
        if others.total() > self._other_turns:
            earlier.other_model = OtherModel(time.time(), others.most_common(1)[0][0][:_MOST_CHARACTERS])
        self._other_turns = others.total()
        models = {
            model: _added(
                earlier.models.get(model, ModelTally()),
                OWN.routes.get(model, RouteTotals()),
                self._unreviewed[model][1],
            )
            for model in (*earlier.models, *OWN.routes)
        }
        return msgspec.json.encode(Tally(models, earlier.other_model))

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Does nothing unless the environment names the file."""
        if not os.environ.get(VARIABLE):
            yield
            return
        # A restarted container gets an empty termination message, but the same state folder.
        copy = user_state_path("advisor-gate") / "tally.json"
        with suppress(OSError, msgspec.DecodeError):
            self._earlier = msgspec.json.decode(copy.read_bytes(), type=Tally)

        def save() -> None:
            self._saving, data = None, self.encoded()
            try:
                Path(os.environ[VARIABLE]).write_bytes(data)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.with_suffix(".new").write_bytes(data)
                copy.with_suffix(".new").replace(copy)
            except OSError as error:
                log("tally_not_saved", error=str(error))

        def save_soon() -> None:
            for model, totals in OWN.routes.items():
                (before, at), now = self._unreviewed[model], totals.outcomes["unreviewed"]
                self._unreviewed[model] = now, time.time() if now > before else at
            self._saving = self._saving or asyncio.get_running_loop().call_later(_SAVE_SECONDS, save)

        save()
        OWN.watchers.append(save_soon)
        try:
            yield
        finally:
            OWN.watchers.remove(save_soon)
            if self._saving:
                self._saving.cancel()
            save()
