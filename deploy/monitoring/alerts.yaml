# Prometheus's alert rules, for a job named spindle that scrapes every orchestrator.
groups:
  - name: spindle
    rules:
      - alert: SpindleOrchestratorDown
        expr: up{job="spindle"} == 0 or absent(up{job="spindle"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An orchestrator cannot be scraped: {{ $labels.instance }}"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindleorchestratordown
      - alert: SpindleDependencyDown
        expr: spindle_dependency_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from {{ $labels.dependency }}"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindledependencydown
      - alert: SpindleNoNodeServing
        expr: max by (role) (spindle_members{state="serving"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} takes work"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindlenonodeserving
      - alert: SpindleNodeLost
        expr: |-
          max by (role) (spindle_members{state="lost"})
          unless max by (role) (spindle_members{state="lost"}) <= max by (role) (spindle_members{state="lost"} offset 30m)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A node was lost in the last half hour: {{ $labels.role }}"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindlenodelost
      - alert: SpindleTurnsFailing
        expr: |-
          sum by (code) (rate(spindle_turn_failures_total{code=~"internal|provider_.*|rate_limited|quota_exceeded|stream_broken|.*_unavailable"}[10m]))
          / scalar(sum(rate(spindle_turn_duration_seconds_count[10m]))) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns fail with {{ $labels.code }}"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindleturnsfailing
      - alert: SpindleAPIFailing
        expr: sum(rate(spindle_api_calls_total{code=~"Internal|Unavailable"}[5m])) / sum(rate(spindle_api_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of API calls fail on the server's side"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindleapifailing
      - alert: SpindleFirstTokenSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(spindle_turn_ttft_seconds_bucket[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Half of all turns wait over {{ $value | humanizeDuration }} for their first token"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindlefirsttokenslow
      - alert: SpindleTurnsStuck
        expr: max by (cause) (spindle_turns_stuck{cause=~"work|no_owner"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} turns have gone silent: {{ $labels.cause }}"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindleturnsstuck
      - alert: SpindleExecutorsFull
        expr: sum(spindle_turns_waiting_for_executor) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} turns wait for an executor"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindleexecutorsfull
      - alert: SpindleExecutorDiskFull
        expr: max by (executor) (spindle_executor_capacity) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The executor {{ $labels.executor }} is short of disk"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindleexecutordiskfull
      - alert: SpindleCheckpointsBehind
        expr: max by (executor) (spindle_executor_pending_checkpoints) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The executor {{ $labels.executor }} has {{ $value }} checkpoints to upload"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindlecheckpointsbehind
      - alert: SpindleFactsBehind
        expr: max by (place) (spindle_facts_waiting) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} facts wait in {{ $labels.place }}"
          runbook_url: https://github.com/spindle/spindle/blob/main/docs/operating.md#spindlefactsbehind
