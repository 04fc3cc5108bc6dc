# Replicas and retried Jobs share budgets, plans and reviews through Valkey. The gate holds both keys.
apiVersion: advisor-gate.dev/v1alpha1
kind: AdvisorRoute
metadata:
  name: fleet-reviewed
spec:
  executor:
    model: claude-sonnet-4-6
    apiKeySecretRef: {name: agent, key: api-key}
  advisor:
    model: claude-opus-4-8
    apiKeySecretRef: {name: advisor, key: api-key}
  state:
    url: rediss://valkey.data.svc:6379
    passwordSecretRef: {name: valkey, key: password}
    caSecretRef: {name: valkey, key: ca.crt}
  failOpen: false
  reviewerSystemPrompt: |
    You review a coding agent's last turn. Trust tool results, not claims.
    Answer APPROVE, or REDO followed by a plan.
