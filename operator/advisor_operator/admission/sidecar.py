"""The sidecar container and its volumes."""

from advisor_gate.telemetry import tally
from advisor_gate.trail import delivery
from advisor_operator.admission import guard
from advisor_operator.admission.environment import literal
from advisor_operator.admission.options import PodOptions, SidecarSettings
from advisor_operator.admission.sizing import amount
from advisor_operator.resources.base import Refused
from advisor_operator.resources.names import CONFIG_KEY, GROUP, SECRETS_DIR, SIDECAR, Object, config_map_name
from advisor_operator.resources.route import Route, SecretRef

STATE_DIR = "/var/lib/advisor-gate"
METRICS_PORT_NAME = "gate-metrics"
TERMINATION_MESSAGE = "/dev/termination-log"
IMAGE_USER = 65532
MIB = 2**20
# The gate can need four times the bytes that it buffers, on top of this.
BASE_MEMORY = 64 * MIB
MEMORY_PER_BUFFERED_BYTE = 4

STATE_VOLUME = f"{SIDECAR}-state"
_NO_TOKEN_VOLUME = f"{SIDECAR}-no-token"
_CONSOLE_VOLUME, _CONSOLE_DIR = f"{SIDECAR}-console", "/var/run/advisor-gate/console"
_CONFIG_VOLUME = f"{SIDECAR}-config-"
_SECRET_VOLUME = f"{SIDECAR}-secret-"


def is_sidecar_volume(name: str) -> bool:
    fixed = (STATE_VOLUME, _NO_TOKEN_VOLUME, _CONSOLE_VOLUME)
    return name in fixed or name.startswith((_CONFIG_VOLUME, _SECRET_VOLUME))


def mounted_secrets(pod: Object) -> set[tuple[str, str]]:
    """The name and key of each Secret value that a pod's sidecar has."""
    return {
        (volume["secret"]["secretName"], item["key"])
        for volume in pod["spec"].get("volumes", [])
        if volume["name"].startswith(_SECRET_VOLUME) and "secret" in volume
        for item in volume["secret"].get("items", [])
    }


def _config_dir(route: str) -> str:
    return f"/etc/advisor-gate/{route}"


def _config_file(route: str) -> str:
    return f"{_config_dir(route)}/{route}.toml"


def _keep_name(route: str) -> str:
    return f"--keep-name={_config_file(route)}="


def first_models(sidecar: Object, routes: list[str]) -> dict[str, str]:
    """By route, the model name that a pod's agent started with."""
    return {
        route: argument.removeprefix(_keep_name(route)).replace("$$", "$")
        for route in routes
        for argument in sidecar.get("args", [])
        if argument.startswith(_keep_name(route))
    }


def volumes(routes: list[Route], settings: SidecarSettings) -> dict[str, Object]:
    """By mount path. Each source has its own volume, so that a deleted one does not freeze the others."""
    found: dict[str, Object] = {
        STATE_DIR: {"name": STATE_VOLUME, "emptyDir": {}},
        # With this path taken, the API server neither gives the sidecar the pod's token nor calls us again.
        "/var/run/secrets/kubernetes.io/serviceaccount": {"name": _NO_TOKEN_VOLUME, "downwardAPI": {}},
    }
    if settings.console:
        # The API server refuses a token of this audience, so it is good for delivering tasks alone.
        token = {"audience": settings.console.url, "path": "token", "expirationSeconds": 3600}
        found[_CONSOLE_DIR] = {
            "name": _CONSOLE_VOLUME,
            "projected": {"sources": [{"serviceAccountToken": token}]},
        }
    for position, route in enumerate(routes):
        source = {
            "name": config_map_name(route.name),
            "items": [{"key": CONFIG_KEY, "path": f"{route.name}.toml"}],
        }
        found[_config_dir(route.name)] = {"name": f"{_CONFIG_VOLUME}{position}", "configMap": source}
    secrets: set[SecretRef] = {secret for route in routes for secret in route.spec.secrets().values()}
    for position, name in enumerate(sorted({secret.name for secret in secrets})):
        keys = sorted(secret.key for secret in secrets if secret.name == name)
        source = {"secretName": name, "items": [{"key": key, "path": key} for key in keys]}
        found[f"{SECRETS_DIR}/{name}"] = {"name": f"{_SECRET_VOLUME}{position}", "secret": source}
    return found


def _buffer_arguments(routes: list[Route], options: PodOptions) -> list[str]:
    """Make the gate shed load before the kernel would kill it."""
    limit = options.resources["limits"].get("memory")
    if limit is None:
        return []
    buffered = (int(amount(limit)) - BASE_MEMORY) // MEMORY_PER_BUFFERED_BYTE
    for route in routes:
        # The gate counts a held turn three times, and its request needs room too.
        needed = 4 * min(route.spec.gated_max_bytes, 8 * MIB)
        if buffered < needed:
            least = -(-(BASE_MEMORY + MEMORY_PER_BUFFERED_BYTE * needed) // MIB)
            raise Refused(
                f"the sidecar's memory limit ({limit}) is too small for the gatedMaxBytes of AdvisorRoute "
                f"{route.name}; set the annotation {GROUP}/memory-limit to at least {least}Mi"
            )
    return [f"--max-buffered-bytes={buffered}"]


def container(
    routes: list[Route],
    options: PodOptions,
    settings: SidecarSettings,
    variables: list[Object],
    pod: Object,
) -> Object:
    guarded = any(entry["name"] == guard.CHECKS for entry in variables)
    # OpenShift gives each namespace its own UIDs, so the pod's or the image's is used, unless that is root.
    user = {"runAsUser": IMAGE_USER} if pod["spec"].get("securityContext", {}).get("runAsUser") == 0 else {}
    files = [_config_file(route.name) for route in routes]
    return {
        "name": SIDECAR,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        # As an init container that restarts, it is up before the agent, stops after it, and lets a Job end.
        "restartPolicy": "Always",
        "command": [*(["python", "-Im", guard.__name__] if guarded else []), "advisor-gate", "serve"],
        "args": [
            *(f"--config={file}" for file in files),
            # The agent's environment names the model, and no edit of the route can change that.
            *(_keep_name(route.name) + literal(route.model) for route in routes),
            f"--last-good={STATE_DIR}/last-good",
            f"--bind=127.0.0.1:{options.port}",
            # Prometheus and the operator call the pod's address. The brackets suit both address families.
            f"--metrics-bind=[$(POD_IP)]:{options.metrics_port}",
            *_buffer_arguments(routes, options),
        ],
        "env": [
            _from_pod("POD_IP", "status.podIP"),
            _from_pod("POD_NAME", "metadata.name"),
            _from_pod("POD_NAMESPACE", "metadata.namespace"),
            {"name": "POD_WORKLOAD", "value": workload_of(pod["metadata"])},
            {"name": "ADVISOR_GATE_CONFIG", "value": files[0]},
            {"name": "XDG_STATE_HOME", "value": STATE_DIR},
            {"name": "TMPDIR", "value": STATE_DIR},
            *_console_variables(settings),
            {"name": tally.VARIABLE, "value": TERMINATION_MESSAGE},
            *settings.env,
            *variables,
        ],
        "ports": [{"name": METRICS_PORT_NAME, "containerPort": options.metrics_port}],
        "startupProbe": _probe("/readyz", options, period=1, failures=120),
        "livenessProbe": _probe("/healthz", options, period=20, failures=3),
        "resources": options.resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsNonRoot": True,
            **user,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [
            {"name": volume["name"], "mountPath": path, "readOnly": path != STATE_DIR}
            for path, volume in volumes(routes, settings).items()
        ],
    }


def _console_variables(settings: SidecarSettings) -> list[Object]:
    if settings.console is None:
        return []
    return [
        {"name": delivery.URL, "value": settings.console.url},
        {"name": delivery.CERTIFICATE, "value": settings.console.certificate},
        {"name": delivery.TOKEN_FILE, "value": f"{_CONSOLE_DIR}/token"},
    ]


def workload_of(metadata: Object) -> str:
    """The name of what made the pod. A ReplicaSet's is its Deployment's, with a hash."""
    owners = (owner["name"] for owner in metadata.get("ownerReferences", []) if owner.get("controller"))
    return str(next(owners, "")).removesuffix(f"-{metadata.get('labels', {}).get('pod-template-hash')}")


def _from_pod(name: str, field: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}


def _probe(path: str, options: PodOptions, *, period: int, failures: int) -> Object:
    """Not httpGet: Istio sends those through its own container, which may be waiting for this one."""
    request = rf"GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n"
    script = f"exec 3<>/dev/tcp/127.0.0.1/{options.port} && printf '{request}' >&3 && read -r _ code _ <&3"
    return {
        "exec": {"command": ["bash", "-c", f"{script} && [[ $code == 200 ]]"]},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
