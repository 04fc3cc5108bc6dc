{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "advisor-gate.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "advisor-gate.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: webhook}]
      {{- with .webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: metrics}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    - ports:
        {{- range .apiServerPorts }}
        - port: {{ . }}
        {{- end }}
    # Some clusters give the API server's address as a name.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}
