{{/* A service's variables. */}}
{{- define "spindle.env" -}}
{{- $values := .root.Values }}
{{- $name := include "spindle.name" .root -}}
- {name: SPINDLE_LISTEN, value: ":7480"}
- {name: SPINDLE_HEALTH_LISTEN, value: ":7485"}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- include "spindle.secret" (list "SPINDLE_SERVICE_TOKEN" $values.secrets.serviceToken) }}
{{- if $values.tls.serviceSecret }}
- {name: SPINDLE_SERVICE_CERT, value: /etc/spindle/service-tls/tls.crt}
- {name: SPINDLE_SERVICE_KEY, value: /etc/spindle/service-tls/tls.key}
- {name: SPINDLE_SERVICE_CA, value: /etc/spindle/service-tls/ca.crt}
{{- end }}

{{- include "spindle.networkEnv" . }}
{{- if ne .service "metadata" }}
- {name: SPINDLE_METADATA, value: "{{ $name }}-metadata:7480"}
{{- end }}

{{- if has .service (list "orchestrator" "metadata") }}
{{- include "spindle.secret" (list "SPINDLE_POSTGRES_URL" $values.secrets.postgresURL) }}
{{- include "spindle.secret" (list "SPINDLE_NATS_URL" $values.secrets.natsURL) }}
{{- else }}
- {name: SPINDLE_ORCHESTRATOR, value: "{{ $name }}-cluster:7484"}
- {name: SPINDLE_ADVERTISE, value: "[$(POD_IP)]:7480"}
- {name: SPINDLE_DRAIN_GRACE, value: "{{ int (index $values .service).drainSeconds }}s"}
{{- end }}

{{- if has .service (list "orchestrator" "sampler") }}
- {name: SPINDLE_CONFIG, value: /etc/spindle/config/config.toml}
{{- end }}

{{- if eq .service "orchestrator" }}
- {name: SPINDLE_CLUSTER_LISTEN, value: ":7484"}
- {name: SPINDLE_ADVERTISE, value: "[$(POD_IP)]:7484"}
{{- if $values.tls.apiSecret }}
- {name: SPINDLE_TLS_CERT, value: /etc/spindle/api-tls/tls.crt}
- {name: SPINDLE_TLS_KEY, value: /etc/spindle/api-tls/tls.key}
{{- end }}
{{- else if eq .service "metadata" }}
{{- include "spindle.secret" (list "SPINDLE_ENCRYPTION_KEY" $values.secrets.encryptionKey) }}
{{- if not $values.bootstrap.enabled }}
{{- include "spindle.secret" (list "SPINDLE_TOKEN" $values.secrets.operatorKey) }}
{{- end }}
{{- else if eq .service "executor" }}
{{- include "spindle.executorEnv" $values }}
{{- end }}
{{- end }}

{{- define "spindle.networkEnv" }}
{{- $network := .root.Values.network }}
{{- with $network.proxy }}
- {name: HTTP_PROXY, value: {{ quote . }}}
- {name: HTTPS_PROXY, value: {{ quote . }}}
{{- end }}
{{- with $network.noProxy }}
- {name: NO_PROXY, value: {{ join "," . | quote }}}
{{- end }}
{{- if $network.extraCAs }}
- {name: SPINDLE_EXTRA_CA, value: /etc/spindle/extra-cas/ca.crt}
{{- end }}
{{- if and $network.mirrors (eq .service "executor") }}
- {name: SPINDLE_MIRROR, value: {{ join "," $network.mirrors | quote }}}
{{- end }}
{{- end }}

{{- define "spindle.executorEnv" }}
{{- if eq (empty .objectStore.url) (empty .objectStore.claim) }}
{{- fail "executors need one place for checkpoints: set either objectStore.url or objectStore.claim" }}
{{- end }}
- {name: SPINDLE_DATA_DIR, value: /var/lib/spindle/cache}
- {name: SPINDLE_OBJECT_STORE, value: {{ .objectStore.url | default "/var/lib/spindle/checkpoints" | quote }}}
- {name: SPINDLE_CAPACITY, value: "{{ int .executor.capacity }}"}
- {name: SPINDLE_SANDBOX_MEMORY, value: {{ quote .executor.sandbox.memory }}}
- {name: SPINDLE_SANDBOX_CPUS, value: {{ quote .executor.sandbox.cpus }}}
- {name: SPINDLE_SANDBOX_PROCESSES, value: "{{ int .executor.sandbox.processes }}"}
- {name: SPINDLE_SANDBOX_DISK, value: {{ quote .executor.sandbox.disk }}}
- {name: SPINDLE_ACCEPT_UNENFORCED, value: {{ join "," .executor.acceptUnenforced | quote }}}
{{- if .objectStore.url }}
{{- $secret := required "objectStore.url needs objectStore.credentialsSecret" .objectStore.credentialsSecret }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
{{- include "spindle.secret" (list . (dict "name" $secret "key" .)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes a list of a variable's name and a secret's name and key. */}}
{{- define "spindle.secret" }}
- name: {{ first . }}
  valueFrom: {secretKeyRef: {{ last . | toJson }}}
{{- end }}

{{/* A service's volumes, each with where it is mounted. */}}
{{- define "spindle.volumes" -}}
{{- $values := .root.Values -}}
tmp: {path: /tmp, source: {emptyDir: {}}}
{{- with $values.network.extraCAs }}
extra-cas: {path: /etc/spindle/extra-cas, source: {configMap: {name: {{ quote . }}}}}
{{- end }}
{{- with $values.tls.serviceSecret }}
service-tls: {path: /etc/spindle/service-tls, source: {secret: {secretName: {{ quote . }}}}}
{{- end }}
{{- if has .service (list "orchestrator" "sampler") }}
config: {path: /etc/spindle/config, source: {configMap: {name: {{ include "spindle.name" .root }}-config}}}
{{- end }}
{{- if and (eq .service "orchestrator") $values.tls.apiSecret }}
api-tls: {path: /etc/spindle/api-tls, source: {secret: {secretName: {{ quote $values.tls.apiSecret }}}}}
{{- end }}
{{- if eq .service "executor" }}
cache: {path: /var/lib/spindle/cache, source: {{ $values.executor.dataVolume | default (dict "emptyDir" dict) | toJson }}}
{{- with $values.objectStore.claim }}
checkpoints: {path: /var/lib/spindle/checkpoints, source: {persistentVolumeClaim: {claimName: {{ quote . }}}}}
{{- end }}
{{- end }}
{{- end }}
