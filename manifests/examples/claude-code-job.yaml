# Claude Code on its own key, reviewed on a key that only the sidecar has.
#
#   kubectl create secret generic agent --from-literal=api-key=…
#   kubectl create secret generic advisor --from-literal=api-key=…
apiVersion: advisor-gate.dev/v1alpha1
kind: AdvisorRoute
metadata:
  name: claude-reviewed
spec:
  executor:
    model: claude-sonnet-4-6
  advisor:
    model: claude-opus-4-8
    apiKeySecretRef: {name: advisor, key: api-key}
  maxReviews: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: claude-code
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        advisor-gate.dev/route: claude-reviewed
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: node:22
          workingDir: /home/node
          command: [npx, --yes, "@anthropic-ai/claude-code"]
          args:
            - --print
            - Write slugify.js with tests, and make them pass under `node --test`.
            - --allowedTools=Bash,Edit,Read,Write
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: agent, key: api-key}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
