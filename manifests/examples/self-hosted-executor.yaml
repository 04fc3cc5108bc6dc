# A model in the cluster does the work over Chat Completions, and a hosted one reviews it.
# A pod labelled `advisor-gate.dev/route: local-reviewed` gets OPENAI_BASE_URL and OPENAI_MODEL.
apiVersion: advisor-gate.dev/v1alpha1
kind: AdvisorRoute
metadata:
  name: local-reviewed
spec:
  executor:
    model: Qwen/Qwen3-Coder-30B-A3B-Instruct
    kind: chat
    baseURL: http://vllm.models.svc:8000/v1
    auth: none
  advisor:
    model: claude-opus-4-8
    apiKeySecretRef: {name: advisor, key: api-key}
    fallbacks:
      - model: claude-sonnet-4-6
  # For clients that send no session header.
  budgetScope: conversation
  gateMinToolResults: 1
