"""The little that the operator remembers of a labelled pod."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import msgspec

from advisor_gate.telemetry import tally
from advisor_gate.telemetry.tally import Tally
from advisor_operator.admission import guard
from advisor_operator.admission.options import routes_of
from advisor_operator.admission.sidecar import (
    METRICS_PORT_NAME,
    first_models,
    is_sidecar_volume,
    mounted_secrets,
)
from advisor_operator.resources.names import GROUP, SIDECAR, Key, Object

# What the kubelet says of a container that it is about to start.
_STARTING = (None, "PodInitializing", "ContainerCreating")


@dataclass(frozen=True)
class Pod:
    key: Key
    uid: str
    routes: list[str]
    first_models: dict[str, str]
    annotations: dict[str, str]
    job: Object | None
    secrets: set[tuple[str, str]]
    has_sidecar: bool
    # A sidecar from before tallies does not.
    reports: bool
    phase: str
    leaving: bool
    # Set while the kubelet has yet to start the sidecar.
    unstarted: bool
    # Why the sidecar is down, if it is.
    trouble: str | None
    tally_url: str | None
    last_tally: Tally | None
    ended_at: float | None

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @classmethod
    def of(cls, pod: Object) -> Self:
        metadata, status = pod["metadata"], pod.get("status", {})
        sidecar, seen = (
            _sidecar(pod["spec"].get("initContainers")),
            _sidecar(status.get("initContainerStatuses")),
        )
        state = seen.get("state", {})
        ending = state.get("terminated") or seen.get("lastState", {}).get("terminated") or {}
        reports = any(entry["name"] == tally.VARIABLE for entry in sidecar.get("env", []))
        owners = metadata.get("ownerReferences", [])
        return cls(
            key=Key.of(pod),
            uid=metadata["uid"],
            routes=(routes := routes_of(pod)),
            first_models=first_models(sidecar, routes),
            annotations={
                name: text for name, text in metadata.get("annotations", {}).items() if f"{GROUP}/" in name
            },
            job=next((o for o in owners if (o["apiVersion"], o["kind"]) == ("batch/v1", "Job")), None),
            secrets=mounted_secrets(pod),
            has_sidecar=bool(sidecar),
            reports=reports,
            phase=status.get("phase", "Pending"),
            leaving="deletionTimestamp" in metadata,
            unstarted=not ending and "running" not in state,
            trouble=None if seen.get("started") else _trouble(state.get("waiting", {}), ending),
            tally_url=_tally_url(sidecar, status) if reports and seen.get("started") else None,
            last_tally=read_tally(ending.get("message", "")),
            ended_at=datetime.fromisoformat(ending["finishedAt"]).timestamp()
            if ending.get("finishedAt")
            else None,
        )


def read_tally(text: str | bytes) -> Tally | None:
    try:
        return msgspec.json.decode(text, type=Tally)
    except msgspec.DecodeError:
        return None


def failed_mount(event: Object) -> str | None:
    """What a FailedMount Event says of one of the sidecar's volumes."""
    _, _, rest = event.get("message", "").partition('for volume "')
    volume, _, cause = rest.partition('" : ')
    return cause if is_sidecar_volume(volume) else None


def _sidecar(containers: list[Object] | None) -> Object:
    return next((container for container in containers or [] if container["name"] == SIDECAR), {})


def _tally_url(sidecar: Object, status: Object) -> str | None:
    address = status.get("podIP", "")
    for port in sidecar.get("ports", []):
        if address and port.get("name") == METRICS_PORT_NAME:
            return (
                f"http://{f'[{address}]' if ':' in address else address}:{port['containerPort']}{tally.PATH}"
            )
    return None


def _trouble(waiting: Object, ending: Object) -> str | None:
    """Any other termination message is the end of a log, which may hold conversation text."""
    if ending.get("message", "").startswith(guard.PREFIX):
        return str(ending["message"]).splitlines()[0]
    if ending.get("exitCode"):
        return f"its sidecar stopped ({ending.get('reason', 'Error')}); the sidecar's log says why"
    if waiting.get("reason") not in _STARTING:
        return f"its sidecar cannot start ({waiting['reason']}): {waiting.get('message', '')}"
    return None
