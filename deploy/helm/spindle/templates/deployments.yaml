{{- range $service := list "orchestrator" "sampler" "executor" "metadata" }}
{{- $this := dict "root" $ "service" $service }}
{{- $values := index $.Values $service }}
{{- $executor := eq $service "executor" }}
{{- $volumes := include "spindle.volumes" $this | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  # A pod's successor is ready before it is asked to hand its work on.
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "spindle.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "spindle.selector" $this | nindent 8 }}
      {{- $annotations := deepCopy ($values.podAnnotations | default dict) }}
      {{- if $volumes.config }}
      {{- $_ := set $annotations "checksum/config" (sha256sum $.Values.config) }}
      {{- end }}
      annotations: {{ toJson $annotations }}
    spec:
      automountServiceAccountToken: false
      # Their variables, such as SPINDLE_API_PORT, would have the form of Spindle's own.
      enableServiceLinks: false
      {{- if $executor }}
      hostUsers: false
      {{- end }}
      # After a drain, what is left is stored and handed on.
      terminationGracePeriodSeconds: {{ add ($values.drainSeconds | default 0) 30 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "spindle.selector" $this | nindent 14 }}
      {{- with pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      imagePullSecrets:
        {{- range $.Values.images.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      volumes:
        {{- range $name, $volume := $volumes }}
        - name: {{ $name }}
          {{- toYaml $volume.source | nindent 10 }}
        {{- end }}
      containers:
        - name: {{ $service }}
          image: {{ ternary $.Values.images.executor $.Values.images.service $executor | quote }}
          imagePullPolicy: {{ $.Values.images.pullPolicy }}
          args:
            - serve
            - {{ $service }}
            {{- range $name, $value := $values.labels }}
            - {{ printf "--label=%s=%s" $name $value | quote }}
            {{- end }}
          env:
            {{- include "spindle.env" $this | nindent 12 }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- pick $values "envFrom" "resources" | toYaml | nindent 10 }}
          ports:
            - {name: service, containerPort: 7480}
            - {name: probes, containerPort: 7485}
            {{- if eq $service "orchestrator" }}
            - {name: cluster, containerPort: 7484}
            {{- end }}
          # A service may wait a minute for Postgres, and an executor first proves a sandbox.
          startupProbe: {httpGet: {port: probes, path: /readyz}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 120}
          readinessProbe: {httpGet: {port: probes, path: /readyz}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {httpGet: {port: probes, path: /healthz}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          {{- if has $service (list "orchestrator" "metadata") }}
          # Callers find these through a Service, which needs a moment to stop naming the pod.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- end }}
          volumeMounts:
            {{- range $name, $volume := $volumes }}
            - {name: {{ $name }}, mountPath: {{ $volume.path }}}
            {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            {{- if $executor }}
            # A sandbox can mount its own /proc only if none of the container's is masked.
            procMount: Unmasked
            seccompProfile: {type: Localhost, localhostProfile: {{ quote $values.seccompProfile }}}
            {{- with $values.appArmorProfile }}
            appArmorProfile: {type: Localhost, localhostProfile: {{ quote . }}}
            {{- end }}
            {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "spindle.selector" $this | nindent 6 }}
{{- end }}
