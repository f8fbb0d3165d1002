apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spindle.metadata" (dict "root" $ "service" "config") | nindent 2 }}
data:
  config.toml: {{ toJson .Values.config }}
