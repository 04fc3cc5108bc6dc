"""A dry run's advisor. It approves, which spends least and so shows every review that could land."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import json

from advisor_gate.config.resolve import Gate
from advisor_gate.gate import cost
from advisor_gate.gate.events import Reviewed
from advisor_gate.gate.question import Question
from advisor_gate.gate.verdict import Verdict

_REPLY_BYTES = 1200  # a guess at a verdict with a short plan
_NEARLY_FULL = 7 / 8  # a transcript that has been cut is at least this near its cap


@dataclass(slots=True)
class Estimate:
    """For one run. Its history only grows, so a full transcript need not be cut again to be counted."""

    gate: Gate
    _full_bytes: int = 0

    async def ask(self, make: Callable[[int], Question]) -> Reviewed:
        usage = cost.estimate(self._full_bytes or self._measure(make), _REPLY_BYTES)
        return Reviewed(
            outcome="decided", advisor=self.gate.advisor.name, verdict=Verdict("approve"), usage=usage
        )

    def _measure(self, make: Callable[[int], Question]) -> int:
        cap = self.gate.policy.transcript_max_chars
        question = make(cap)
        size, filled = sum(map(len, question.parts)), len(json.decode(question.whole())) / cap
        if filled >= _NEARLY_FULL:
            self._full_bytes = len(question.instructions) + round(size / filled)
        return len(question.instructions) + size
