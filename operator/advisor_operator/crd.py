"""The CustomResourceDefinition, generated from `Spec` so that it cannot drift from the sidecar."""

import yaml

from advisor_operator.names import GROUP, KIND, PLURAL, VERSION, Object
from advisor_operator.route import MAX_NAME, NAME_RULE, Spec


def _rule(rule: str, message: str, field: str | None = None) -> Object:
    return {"rule": rule, "message": message} | ({"fieldPath": f".{field}"} if field else {})


_AUTH = _rule(
    "!has(self.auth) || (self.auth == 'api_key') == has(self.apiKeySecretRef)",
    "auth: api_key and apiKeySecretRef go together; set both, or remove auth",
    "auth",
)

# What CEL can check holds without the operator. The webhook checks the rest with the sidecar's own code.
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
        _rule(
            "has(self.advisor.apiKeySecretRef) || (has(self.advisor.auth) && self.advisor.auth == 'none')",
            "a review never carries the agent's credential; set apiKeySecretRef, or auth: none",
            "advisor",
        ),
        _rule(
            "self.gateTrigger != 'pattern' || has(self.gateTriggerPattern)",
            "gateTrigger: pattern needs it",
            "gateTriggerPattern",
        ),
        _rule(
            "self.gateTrigger != 'no_tool_call' || !has(self.gateTriggerPattern)",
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
        "conditions": _field(
            "array",
            "Ready: the ConfigMap holds this spec. PodsCurrent: every pod can follow it.",
            **{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
            items={
                "type": "object",
                "required": ["type", "status", "reason", "message", "lastTransitionTime"],
                "properties": {
                    "type": _field("string", "Ready or PodsCurrent."),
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

COLUMNS = [
    {"name": "Executor", "type": "string", "jsonPath": ".spec.executor.model"},
    {"name": "Advisor", "type": "string", "jsonPath": ".spec.advisor.model"},
    {"name": "Mode", "type": "string", "jsonPath": ".spec.mode"},
    {"name": "Ready", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].status'},
    {"name": "Pods", "type": "integer", "jsonPath": ".status.pods"},
    {"name": "Stale", "type": "integer", "jsonPath": ".status.stalePods"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Model", "type": "string", "jsonPath": ".status.model", "priority": 1},
    {
        "name": "Reason",
        "type": "string",
        "jsonPath": '.status.conditions[?(@.type=="Ready")].reason',
        "priority": 1,
    },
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
    if "properties" in schema:
        schema.pop("additionalProperties")
        schema["properties"] = {
            name: _structural(field, definitions) for name, field in schema["properties"].items()
        }
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    return {k: v for k, v in schema.items() if k not in ("title", "propertyNames") and v is not None}


def definition() -> Object:
    spec = Spec.model_json_schema()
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
            "status": STATUS,
        },
    )
    root["x-kubernetes-validations"] = [_rule(f"size(self.metadata.name) <= {MAX_NAME}", NAME_RULE)]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{PLURAL}.{GROUP}",
            # Deleting the definition would delete every route.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Delete=false",
            },
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["advr"]},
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


def definition_yaml() -> str:
    body = yaml.dump(definition(), Dumper=_PlainDumper, sort_keys=False, width=110, allow_unicode=True)
    return f"# Generated by manifests/generate. Do not edit.\n{body}"
