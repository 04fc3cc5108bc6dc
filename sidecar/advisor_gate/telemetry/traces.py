"""Where the server reports its spans. These classes do nothing; `otel` has the ones that export."""

import os
from collections.abc import Mapping, MutableMapping
from typing import Literal, Self

from advisor_gate.config.resolve import Target
from advisor_gate.gate.conversation import Usage
from advisor_gate.telemetry.log import log

Step = Literal["held_turn", "live_turn", "review", "rerun"]


class Span:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pass

    def child(self, step: Step, target: Target) -> "Span":
        """One call to a model."""
        return self

    def propagate(self, headers: MutableMapping[str, str]) -> None:
        """Makes this span the parent of the upstream's."""

    def answered(self, target: Target, usage: Usage) -> None:
        """`target` is the one that answered, which may be a fallback."""

    def note(self, **attributes: str | None) -> None:
        """The gate's own attributes, such as the verdict."""

    def failed(self, kind: str) -> None:
        """A failure that raises no exception."""


NO_SPAN = Span()


class Tracer:
    def request(self, model: str, headers: Mapping[str, str]) -> Span:
        """One gated request, continuing the caller's trace."""
        return NO_SPAN

    def close(self) -> None:
        pass


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def open_tracer() -> Tracer:
    """On when the standard variables name an exporter or an endpoint. Tracing never stops a gate."""
    exporters = _setting("TRACES_EXPORTER").replace(",", " ").split()
    endpoint = _setting("EXPORTER_OTLP_TRACES_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    protocol = _setting("EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
    if _setting("SDK_DISABLED") == "true" or "none" in exporters or not (exporters or endpoint):
        return Tracer()
    if (exporters and "otlp" not in exporters) or protocol not in ("", "http/protobuf"):
        problem = "only OTEL_TRACES_EXPORTER=otlp with OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf is supported"
    else:
        try:
            from advisor_gate.telemetry.otel import OtelTracer

            return OtelTracer()
        except ImportError:
            problem = "OTEL_* variables are set, but traces need the otel extra: install advisor-gate[otel]"
        except ValueError as error:
            problem = f"an OTEL_* variable is not valid: {error}"
    log("traces_off", error=problem)
    return Tracer()
