{{- $orchestrator := dict "root" $ "service" "orchestrator" }}
{{- $metadata := dict "root" $ "service" "metadata" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "spindle.metadata" (merge (dict "suffix" "api") $orchestrator) | nindent 2 }}
  annotations: {{ toJson .Values.api.annotations }}
spec:
  type: {{ .Values.api.type }}
  selector:
    {{- include "spindle.selector" $orchestrator | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.api.port }}, targetPort: service}
---
# Its name has the address of each orchestrator. Samplers and executors announce themselves there.
apiVersion: v1
kind: Service
metadata:
  {{- include "spindle.metadata" (merge (dict "suffix" "cluster") $orchestrator) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "spindle.selector" $orchestrator | nindent 4 }}
  ports:
    - {name: cluster, port: 7484, targetPort: cluster}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "spindle.metadata" $metadata | nindent 2 }}
spec:
  selector:
    {{- include "spindle.selector" $metadata | nindent 4 }}
  ports:
    - {name: service, port: 7480, targetPort: service}
