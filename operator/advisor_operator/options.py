"""How the sidecar is set up: the chart's values for every pod, and one pod's annotations over them."""

from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches

from kubernetes.utils import parse_quantity
from pydantic import Field

from advisor_operator.names import EXTRA_ROUTES, GROUP, INJECTED, ROUTE_LABEL, STARTED_WITH, Object
from advisor_operator.route import Refused, Resource, is_route_name

PORT = f"{GROUP}/port"
METRICS_PORT = f"{GROUP}/metrics-port"
CONTAINERS = f"{GROUP}/containers"
INJECT_ENV = f"{GROUP}/inject-env"
RESOURCES = {
    f"{GROUP}/{resource}-{bound}": (f"{bound}s", resource)
    for resource in ("cpu", "memory")
    for bound in ("request", "limit")
}
KNOWN = [EXTRA_ROUTES, PORT, METRICS_PORT, CONTAINERS, INJECT_ENV, *RESOURCES]


class SidecarSettings(Resource):
    """The chart's `sidecar` values, with the image."""

    image: str
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: list[Object] = Field(default=[])
    resources: dict[str, dict[str, str | int | float]]
    env: list[Object] = Field(default=[])
    log_review_text: bool = False


@dataclass(frozen=True)
class PodOptions:
    port: int
    metrics_port: int
    resources: dict[str, dict[str, str]]
    # None means every container that is not an init container.
    containers: list[str] | None
    inject_env: bool


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def routes_of(pod: Object) -> list[str]:
    """The routes that a pod names, the label's first."""
    metadata = pod["metadata"]
    extra = _names(metadata.get("annotations", {}).get(EXTRA_ROUTES, ""))
    return list(dict.fromkeys([metadata["labels"][ROUTE_LABEL], *extra]))


def checked_routes_of(pod: Object) -> list[str]:
    names = routes_of(pod)
    for position, name in enumerate(names):
        if not is_route_name(name):
            where = f"annotation {EXTRA_ROUTES}" if position else f"label {ROUTE_LABEL}"
            raise Refused(
                f"{where}: {name!r} cannot be an AdvisorRoute's name; see `kubectl get advisorroutes`"
            )
    return names


def pod_options(annotations: dict[str, str], settings: SidecarSettings) -> PodOptions:
    port, metrics_port = _port(annotations, PORT, 3001), _port(annotations, METRICS_PORT, 9464)
    if port == metrics_port:
        raise Refused(f"annotations {PORT} and {METRICS_PORT} both come to {port}; change one")
    inject_env = annotations.get(INJECT_ENV, "true")
    if inject_env not in ("true", "false"):
        raise Refused(f'annotation {INJECT_ENV}: write "true" or "false", not {inject_env!r}')
    containers = _names(annotations[CONTAINERS]) if CONTAINERS in annotations else None
    if containers == []:
        raise Refused(f'annotation {CONTAINERS} is empty; name a container, or set {INJECT_ENV}: "false"')
    return PodOptions(port, metrics_port, _resources(annotations, settings), containers, inject_env == "true")


def misspelt(annotations: dict[str, str]) -> list[str]:
    return [
        f"annotation {name} has no effect; did you mean {get_close_matches(name, KNOWN, n=1, cutoff=0)[0]}?"
        for name in annotations
        if name.startswith(f"{GROUP}/") and name not in (*KNOWN, INJECTED, STARTED_WITH)
    ]


def _port(annotations: dict[str, str], name: str, default: int) -> int:
    text = annotations.get(name, str(default))
    # The sidecar has no capabilities, so it cannot bind a lower one.
    if not (text.isdecimal() and len(text) <= 5 and 1024 <= int(text) <= 65535):
        raise Refused(f"annotation {name}: write a port from 1024 to 65535, not {text!r}")
    return int(text)


def _resources(annotations: dict[str, str], settings: SidecarSettings) -> dict[str, dict[str, str]]:
    resources = {
        bound: {name: str(value) for name, value in settings.resources.get(bound, {}).items()}
        for bound in ("requests", "limits")
    }
    for annotation, (bound, name) in RESOURCES.items():
        if annotation in annotations:
            if not _is_quantity(annotations[annotation]):
                raise Refused(
                    f"annotation {annotation}: write a quantity such as 500m or 512Mi, "
                    f"not {annotations[annotation]!r}"
                )
            resources[bound][name] = annotations[annotation]
    for name, limit in resources["limits"].items():
        request = resources["requests"].get(name, limit)
        if amount(request) > amount(limit):
            raise Refused(
                f"the sidecar's {name} request ({request}) is above its limit ({limit}); "
                f"set the annotations {GROUP}/{name}-request and {GROUP}/{name}-limit to agree"
            )
    return resources


def amount(quantity: str) -> Decimal:
    return Decimal(parse_quantity(quantity))  # type: ignore[no-untyped-call]


def _is_quantity(text: str) -> bool:
    try:
        return 0 < amount(text) < 2**63
    except (ValueError, ArithmeticError):
        return False
