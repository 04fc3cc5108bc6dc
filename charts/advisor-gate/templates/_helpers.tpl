{{- define "advisor-gate.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "advisor-gate.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "advisor-gate.labels" -}}
{{ include "advisor-gate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* The name and labels of a cluster-wide object, and of one in the release's namespace. */}}
{{- define "advisor-gate.clusterMetadata" -}}
name: {{ include "advisor-gate.name" . }}
labels:
  {{- include "advisor-gate.labels" . | nindent 2 }}
{{- end -}}

{{- define "advisor-gate.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "advisor-gate.clusterMetadata" . }}
{{- end -}}

{{- define "advisor-gate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "advisor-gate.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "advisor-gate.name" . }}
{{- end -}}
