{{- define "spindle.peer" -}}
{podSelector: {matchLabels: {{ include "spindle.selector" . | fromYaml | toJson }}}}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $peers := dict }}
{{- range list "orchestrator" "sampler" "executor" "metadata" }}
{{- $_ := set $peers . (include "spindle.peer" (dict "root" $ "service" .)) }}
{{- end }}
{{- range $service := keys $peers | sortAlpha }}
{{- $this := dict "root" $ "service" $service }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "spindle.selector" $this | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if eq $service "orchestrator" }}
    - from: {{ toJson $.Values.networkPolicy.apiFrom }}
      ports: [{port: 7480}]
    - from: [{{ $peers.orchestrator }}, {{ $peers.sampler }}, {{ $peers.executor }}]
      ports: [{port: 7484}]
    {{- else if eq $service "metadata" }}
    - from: [{{ $peers.orchestrator }}, {{ $peers.sampler }}, {{ $peers.executor }}]
      ports: [{port: 7480}]
    {{- else }}
    - from: [{{ $peers.orchestrator }}]
      ports: [{port: 7480}]
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if ne $service "metadata" }}
    - to: [{{ $peers.orchestrator }}]
      ports: [{port: 7484}]
    - to: [{{ $peers.metadata }}]
      ports: [{port: 7480}]
    {{- end }}
    {{- if eq $service "orchestrator" }}
    - to: [{{ $peers.sampler }}, {{ $peers.executor }}]
      ports: [{port: 7480}]
    {{- end }}
    {{- if has $service (list "orchestrator" "metadata") }}
    {{- range $.Values.networkPolicy.stores }}
    - {{ toJson . }}
    {{- end }}
    {{- else }}
    # Public addresses only: providers for a sampler, and for an executor the object store and what its proxy allows.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
    {{- end }}
    {{- range concat $.Values.network.egress ((index $.Values $service).egress | default list) }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
