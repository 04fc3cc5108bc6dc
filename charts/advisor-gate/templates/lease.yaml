# The leader fills this in. It is listed here so that uninstalling removes it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "advisor-gate.metadata" . | nindent 2 }}
