"""The names that the operator, its chart and its users agree on."""

from typing import Any

# Objects stay as the API server sent them: typed models would drop the fields that they do not know.
Object = dict[str, Any]

GROUP = "advisor-gate.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "AdvisorRoute"
PLURAL = "advisorroutes"

# On a pod it asks for the sidecar; on a ConfigMap it names the owner.
ROUTE_LABEL = f"{GROUP}/route"

EXTRA_ROUTES = f"{GROUP}/extra-routes"
# The webhook writes these two.
INJECTED = f"{GROUP}/injected"
STARTED_WITH = f"{GROUP}/started-with"

CONFIG_KEY = "advisor-gate.toml"
SIDECAR = "advisor-gate"
SECRETS_DIR = "/var/run/advisor-gate/secrets"


def config_map_name(route: str) -> str:
    return f"advisor-route-{route}"


def config_version_annotation(route: str) -> str:
    return f"config.{GROUP}/{route}"
