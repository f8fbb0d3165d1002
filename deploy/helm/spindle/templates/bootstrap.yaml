{{- if .Values.bootstrap.enabled }}
{{- $this := dict "root" $ "service" "bootstrap" }}
{{- $name := printf "%s-bootstrap" (include "spindle.name" $) }}
{{- $secret := .Values.secrets.serviceToken.name }}
{{- range $value, $key := dict "serviceToken" "service-token" "operatorKey" "operator-key" "encryptionKey" "encryption-key" }}
{{- if not (deepEqual (index $.Values.secrets $value) (dict "name" $secret "key" $key)) }}
{{- fail (printf "bootstrap keeps all three keys in one secret, so secrets.%s must be {name: %s, key: %s}: or else set bootstrap.enabled=false" $value $secret $key) }}
{{- end }}
{{- end }}
{{- /* Helm makes these before the services, and removes them once the job has succeeded. */}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $secret }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "spindle.metadata" $this | nindent 2 }}
  # The job is kept until the next one, since its log says what it has done.
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "1", helm.sh/hook-delete-policy: before-hook-creation}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "spindle.selector" $this | nindent 8 }}
      annotations: {{ toJson (.Values.bootstrap.podAnnotations | default dict) }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- with pick .Values.metadata "nodeSelector" "tolerations" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      imagePullSecrets:
        {{- range .Values.images.pullSecrets }}
        - name: {{ quote . }}
        {{- end }}
      containers:
        - name: bootstrap
          image: {{ quote .Values.images.service }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          args: [bootstrap]
          env:
            - {name: SPINDLE_KUBERNETES_SECRET, value: {{ quote $secret }}}
            - {name: SPINDLE_ACCEPT_LOST_SECRETS, value: {{ quote .Values.bootstrap.acceptLostSecrets }}}
            {{- include "spindle.secret" (list "SPINDLE_POSTGRES_URL" .Values.secrets.postgresURL) | trim | nindent 12 }}
          resources: {{ toJson .Values.metadata.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
