{{/*
Every template that is about one service takes a dict of `root`, the chart's context, and `service`, its name.
*/}}

{{- define "spindle.name" -}}
{{- if contains "spindle" .Release.Name }}{{ .Release.Name | trunc 45 | trimSuffix "-" }}
{{- else }}{{ .Release.Name | trunc 37 | trimSuffix "-" }}-spindle{{ end }}
{{- end }}

{{- define "spindle.selector" -}}
app.kubernetes.io/name: spindle
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .service }}
{{- end }}

{{/* An object's metadata. It is named for its service, unless the dict has a `suffix`. */}}
{{- define "spindle.metadata" -}}
name: {{ include "spindle.name" .root }}-{{ .suffix | default .service }}
namespace: {{ .root.Release.Namespace }}
labels:
  {{- include "spindle.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}
