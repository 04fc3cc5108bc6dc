"""A provider's reply, read by its protocol's own `Reader`, which also tells a `Writer` what it says."""

import re
from abc import abstractmethod
from typing import Any, ClassVar

from advisor_gate.protocols import runs
from advisor_gate.protocols.rawjson import Malformed
from advisor_gate.protocols.reader import Reader
from advisor_gate.protocols.translate import failure
from advisor_gate.protocols.translate.failure import Failure
from advisor_gate.protocols.translate.writer import Stop, Writer

_REFUSAL = re.compile(
    r"refus|filter|safety|guardrail|recitation|block|prohibited|sensitive|spii", re.IGNORECASE
)


class Source(Reader):
    deltas: ClassVar[tuple[bytes, ...]] = ()  # every event is read
    run = runs.ALIKE

    def __init__(self, streamed: bool, writer: Writer) -> None:
        super().__init__(streamed, None)
        self.writer = writer
        self.failure: Failure | None = None
        self._reason = ""  # why the model stopped, in the provider's words
        self._reasoning_tokens = 0

    def conclude(self, body: bytes | None = None) -> None:
        """Ends the writer's reply, once the stream has `finished` or a whole `body` has been read."""
        if self.unreadable:
            raise Malformed("it is in a shape that the gate cannot translate")
        self._write_rest(body)
        stop: Stop = "refusal" if _REFUSAL.search(self._reason) else "length"
        self.writer.finish(
            stop if self.ending.interrupted else "done", self.ending.usage, self._reasoning_tokens
        )

    def _read_run(self, run: re.Match[bytes]) -> bytes:
        return self._read_events(runs.as_one(run))

    def _fail(self, error: Any) -> None:
        self.failure = self.failure or failure.from_event(error)
        super()._fail(error)

    @abstractmethod
    def _write_rest(self, body: bytes | None) -> None:
        """Tells the writer all that it has not heard yet."""
