"""The CustomResourceDefinitions, generated from `Spec` so that they cannot drift from the sidecar."""

import yaml

from advisor_operator.resources import closed
from advisor_operator.resources.names import (
    CLUSTER_KIND,
    CLUSTER_PLURAL,
    COST_ROLES,
    GROUP,
    KIND,
    OUTCOMES,
    PLURAL,
    VERSION,
    Object,
)
from advisor_operator.resources.route import DAILY_LIMIT_RULE, MAX_NAME, NAME_RULE, ClusterSpec, Spec


def _rule(rule: str, message: str, field: str | None = None) -> Object:
    return {"rule": rule, "message": message} | ({"fieldPath": f".{field}"} if field else {})


_AUTH = _rule(
    "!has(self.auth) || (self.auth == 'api_key') == has(self.apiKeySecretRef)",
    "auth: api_key and apiKeySecretRef go together; set both, or remove auth",
    "auth",
)

# These hold without the operator. Its webhook checks all the rest, with the sidecar's own code.
RULES = {
    "Target": [_AUTH],
    "Fallback": [_AUTH],
    "SharedState": [
        _rule(
            "!has(self.caSecretRef) || self.url.startsWith('rediss:')",
            "needs a rediss:// url; set one or remove it",
            "caSecretRef",
        )
    ],
    "Spec": [
        _rule("!has(self.maxCostPerDay) || has(self.state)", DAILY_LIMIT_RULE, "maxCostPerDay"),
        _rule(
            "has(self.advisor.apiKeySecretRef) || "
            "(has(self.advisor.auth) ? self.advisor.auth != 'passthrough' : has(self.advisor.platform))",
            "a review never carries the agent's credential; "
            "set apiKeySecretRef, a cloud's auth, or auth: none",
            "advisor",
        ),
        _rule(
            "self.gateTrigger != 'pattern' || has(self.gateTriggerPattern)",
            "gateTrigger: pattern needs it",
            "gateTriggerPattern",
        ),
        _rule(
            "self.gateTrigger in ['pattern', 'tool_call'] || !has(self.gateTriggerPattern)",
            "is unused; set gateTrigger: pattern, or remove it",
            "gateTriggerPattern",
        ),
        _rule(
            "(self.gateTrigger == 'tool_call') == has(self.gateTriggerTool)",
            "gateTrigger: tool_call and gateTriggerTool go together; set both or neither",
            "gateTriggerTool",
        ),
    ],
}


def _field(type_: str, description: str, **more: object) -> Object:
    return {"type": type_, "description": description, **more}


STATUS = _field(
    "object",
    "What the operator last saw.",
    properties={
        "observedGeneration": _field("integer", "The generation that this status describes.", format="int64"),
        "model": _field("string", "The model name that agents ask for."),
        "configMap": _field("string", "The ConfigMap that holds the rendered TOML."),
        "configHash": _field(
            "string", "SHA-256 of that TOML, as a sidecar's /readyz gives it once in force."
        ),
        "pods": _field("integer", "Pods that use the route and have not finished."),
        "stalePods": _field("integer", "How many of them must be replaced to follow the spec."),
        "podsToReplace": _field(
            "array",
            "The first of those pods by name, each with its reason.",
            items={
                "type": "object",
                "properties": {
                    "name": _field("string", "The pod's name."),
                    "reason": _field("string", "Why a reload is not enough."),
                },
            },
        ),
        "tasks": _field(
            "object",
            "The tasks of all of the route's pods, past and present, by outcome.",
            properties={name: _field("integer", f"Tasks that ended {name}.") for name in OUTCOMES},
        ),
        "costUSD": _field(
            "object",
            "What those tasks cost, in dollars.",
            properties={
                role: _field("number", words)
                for role, words in zip(
                    COST_ROLES,
                    ("Turns that were served.", "Turns that were sent back.", "Reviews."),
                    strict=True,
                )
            },
        ),
        "unpricedTasks": _field(
            "integer", "Tasks that used a model with no price, which costUSD leaves out."
        ),
        "lastReport": _field(
            "object",
            "The latest news of reviewing from any pod.",
            properties={
                "time": _field("string", "When it happened.", format="date-time"),
                "reason": _field("string", "Reviewed, or the cause of a failure as one word."),
                "message": _field("string", "The pod, the cause and the fix."),
            },
        ),
        "counting": _field(
            "object",
            "The operator's note of pods that it has counted and not yet marked as counted.",
            additionalProperties={"type": "string"},
        ),
        "kopf": _field(
            "object", "The operator's note of a retry.", **{"x-kubernetes-preserve-unknown-fields": True}
        ),
        "conditions": _field(
            "array",
            "Ready: the ConfigMap holds this spec. PodsCurrent: every pod can follow it. "
            "Reviewing: the pods' work is being reviewed.",
            **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
            items={
                "type": "object",
                "required": ["type", "status", "reason", "message", "lastTransitionTime"],
                "properties": {
                    "type": _field("string", "Ready, PodsCurrent or Reviewing."),
                    "status": _field("string", "Whether it holds.", enum=["True", "False", "Unknown"]),
                    "reason": _field("string", "The cause, as one word."),
                    "message": _field("string", "The cause, and the fix if one is needed."),
                    "observedGeneration": _field(
                        "integer", "The generation that was judged.", format="int64"
                    ),
                    "lastTransitionTime": _field("string", "When status last changed.", format="date-time"),
                },
            },
        ),
    },
)

NAMESPACES = _field("integer", "Namespaces that the route selects, less those with a route of the same name.")


def _column(name: str, type_: str, path: str, *, wide: bool = False) -> Object:
    return {"name": name, "type": type_, "jsonPath": path} | ({"priority": 1} if wide else {})


def _condition(type_: str, field: str) -> str:
    return f'.status.conditions[?(@.type=="{type_}")].{field}'


COLUMNS = [
    _column("Executor", "string", ".spec.executor.model"),
    _column("Advisor", "string", ".spec.advisor.model"),
    _column("Mode", "string", ".spec.mode"),
    _column("Ready", "string", _condition("Ready", "status")),
    _column("Pods", "integer", ".status.pods"),
    _column("Stale", "integer", ".status.stalePods"),
    _column("Reviewing", "string", _condition("Reviewing", "status")),
    _column("Cause", "string", _condition("Reviewing", "reason")),
    *(_column(name.replace("_", "-").title(), "integer", f".status.tasks.{name}") for name in OUTCOMES),
    _column("Age", "date", ".metadata.creationTimestamp"),
    _column("Model", "string", ".status.model", wide=True),
    _column("Reason", "string", _condition("Ready", "reason"), wide=True),
]


def _structural(schema: Object, definitions: Object) -> Object:
    """Rewrite JSON Schema in the subset that Kubernetes takes: no references, no nulls, no unions."""
    schema = dict(schema)
    if "anyOf" in schema:
        (present,) = (option for option in schema.pop("anyOf") if option != {"type": "null"})
        schema = present | schema
    if "$ref" in schema:
        name = schema.pop("$ref").rpartition("/")[2]
        schema = (
            definitions[name] | schema | ({"x-kubernetes-validations": RULES[name]} if name in RULES else {})
        )
    if "patternProperties" in schema:
        (values,) = schema.pop("patternProperties").values()
        schema["additionalProperties"] = values
    if schema.get("additionalProperties") is True:
        schema["x-kubernetes-preserve-unknown-fields"] = schema.pop("additionalProperties")
    if "properties" in schema:
        schema.pop("additionalProperties")
        schema["properties"] = {
            name: _structural(field, definitions) for name, field in schema["properties"].items()
        }
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    return {k: v for k, v in schema.items() if k not in ("title", "propertyNames") and v is not None}


def definition(*, cluster_wide: bool = False) -> Object:
    kind, plural, short = (CLUSTER_KIND, CLUSTER_PLURAL, "cadvr") if cluster_wide else (KIND, PLURAL, "advr")
    spec = (ClusterSpec if cluster_wide else Spec).model_json_schema()
    status = STATUS | {
        "properties": STATUS["properties"] | ({"namespaces": NAMESPACES} if cluster_wide else {})
    }
    definitions = spec.pop("$defs") | {"Spec": spec}
    root = _field(
        "object",
        "An executor model whose final turns an advisor model reviews. A pod uses it through the label "
        f"{GROUP}/route.",
        required=["spec"],
        properties={
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _structural(
                {"$ref": "/Spec", "description": "The models and the gate's policy."}, definitions
            ),
            "status": status,
        },
    )
    root["x-kubernetes-validations"] = [_rule(f"size(self.metadata.name) <= {MAX_NAME}", NAME_RULE)]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Cluster" if cluster_wide else "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower(), "shortNames": [short]},
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": COLUMNS,
                    "schema": {"openAPIV3Schema": root},
                }
            ],
        },
    }


class _PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def lasting_yaml() -> str:
    """What outlives an uninstall: both definitions, and the policy that keeps closed routes closed."""
    documents = [definition(), definition(cluster_wide=True), *closed.policy()]
    for document in documents:
        # Deleting a definition would delete every route.
        document["metadata"]["annotations"] = {
            "helm.sh/resource-policy": "keep",
            "argocd.argoproj.io/sync-options": "Delete=false",
        }
    body = yaml.dump_all(documents, Dumper=_PlainDumper, sort_keys=False, width=110)
    return f"# Generated by manifests/generate. Do not edit.\n{body}"
