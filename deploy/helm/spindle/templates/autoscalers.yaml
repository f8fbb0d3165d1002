{{- if and .Values.executor.scaleOnWaitingTurns (not .Values.executor.autoscaling.enabled) }}
{{- fail "executor.scaleOnWaitingTurns needs executor.autoscaling.enabled" }}
{{- end }}
{{- range $service := list "orchestrator" "sampler" "executor" "metadata" }}
{{- $values := index $.Values $service }}
{{- if $values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "spindle.metadata" (dict "root" $ "service" $service) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "spindle.name" $ }}-{{ $service }}}
  minReplicas: {{ $values.autoscaling.minReplicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $values.autoscaling.cpuPercent }}}
    {{- if $values.scaleOnWaitingTurns }}
    # One waiting turn is over the target. `behavior` then sets the pace.
    - type: External
      external:
        metric: {name: spindle_turns_waiting_for_executor}
        target: {type: Value, value: 500m}
    {{- end }}
  {{- if eq $service "executor" }}
  # Each executor that goes moves its workspaces and ends their processes, so they go slowly.
  behavior:
    scaleUp:
      policies:
        - {type: Pods, value: 2, periodSeconds: 60}
        - {type: Percent, value: 50, periodSeconds: 60}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
  {{- end }}
{{- end }}
{{- end }}
