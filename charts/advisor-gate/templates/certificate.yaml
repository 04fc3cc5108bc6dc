{{- $name := include "advisor-gate.name" . -}}
{{- if not .Values.webhook.certManager.enabled -}}
# The operator fills this in. It is listed here so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "advisor-gate.labels" . | nindent 4 }}
{{- else -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "advisor-gate.metadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.webhook.certManager.issuerRef | default (dict "name" $name) | toJson }}
{{- if not .Values.webhook.certManager.issuerRef }}
  # A self-signed certificate is its own authority: with the same name and key, old and new trust each other.
  commonName: {{ $name }}
  isCA: true
  privateKey: {rotationPolicy: Never}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "advisor-gate.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
