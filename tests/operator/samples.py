"""Resources as the API server hands them over."""

from advisor_operator.options import SidecarSettings
from advisor_operator.route import parse_route

SETTINGS = SidecarSettings(
    image="advisor-gate:test",
    resources={"requests": {"cpu": "50m", "memory": "96Mi"}, "limits": {"cpu": 1, "memory": "512Mi"}},
)


def key(name="advisor", key="api-key"):
    return {"name": name, "key": key}


def resource(name="reviewed", **spec):
    return {
        "apiVersion": "advisor-gate.dev/v1alpha1",
        "kind": "AdvisorRoute",
        "metadata": {"name": name, "namespace": "team", "uid": "uid-1", "generation": 1},
        "spec": {
            "executor": {"model": "sonnet"},
            "advisor": {"model": "opus", "apiKeySecretRef": key()},
            **spec,
        },
    }


def route(name="reviewed", **spec):
    return parse_route(resource(name, **spec))


def pod(*, name="agent", annotations=None, spec=None, **container):
    """Annotations are given without their prefix."""
    return {
        "metadata": {
            "name": name,
            "labels": {"advisor-gate.dev/route": "reviewed"},
            "annotations": {f"advisor-gate.dev/{name}": value for name, value in (annotations or {}).items()},
        },
        "spec": {"containers": [{"name": "agent", "image": "agent", **container}], **(spec or {})},
    }
