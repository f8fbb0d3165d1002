# For `promtool test rules`. A cluster is well for an hour, with an old loss and tenants at their limits. Then everything goes wrong.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="spindle"}', values: 1x60 0x30}
      - {series: 'spindle_dependency_up{dependency="nats"}', values: 1x60 0x30}
      - {series: 'spindle_members{role="executor",state="serving"}', values: 2x60 0x30}
      - {series: 'spindle_members{role="executor",state="lost"}', values: 1x60 2x30}
      - {series: 'spindle_turns_stuck{cause="work"}', values: 0x60 3x30}
      - {series: 'spindle_turns_stuck{cause="share"}', values: 5x60 5x30}
      - {series: 'spindle_turns_waiting_for_executor', values: 0x60 4x30}
      - {series: 'spindle_executor_capacity{executor="a"}', values: 8x60 0x30}
      - {series: 'spindle_executor_pending_checkpoints{executor="a"}', values: 2x60 40x30}
      - {series: 'spindle_facts_waiting{place="nats"}', values: 3x60 5000x30}
      - {series: 'spindle_turn_duration_seconds_count', values: 0+100x91}
      - {series: 'spindle_turn_failures_total{code="provider_auth"}', values: 0+1x60 80+20x30}
      - {series: 'spindle_turn_failures_total{code="budget_exceeded"}', values: 0+50x91}
      - {series: 'spindle_api_calls_total{code="OK"}', values: 0+100x91}
      - {series: 'spindle_api_calls_total{code="Unavailable"}', values: 0+1x60 80+20x30}
      - {series: 'spindle_turn_ttft_seconds_bucket{le="2.048"}', values: 0+100x60 6000x30}
      - {series: 'spindle_turn_ttft_seconds_bucket{le="131.072"}', values: 0+100x91}
      - {series: 'spindle_turn_ttft_seconds_bucket{le="+Inf"}', values: 0+100x91}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 59m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="SpindleOrchestratorDown"}', value: 1}
          - {labels: '{alertname="SpindleDependencyDown"}', value: 1}
          - {labels: '{alertname="SpindleNoNodeServing"}', value: 1}
          - {labels: '{alertname="SpindleNodeLost"}', value: 1}
          - {labels: '{alertname="SpindleTurnsFailing"}', value: 1}
          - {labels: '{alertname="SpindleAPIFailing"}', value: 1}
          - {labels: '{alertname="SpindleFirstTokenSlow"}', value: 1}
          - {labels: '{alertname="SpindleTurnsStuck"}', value: 1}
          - {labels: '{alertname="SpindleExecutorsFull"}', value: 1}
          - {labels: '{alertname="SpindleExecutorDiskFull"}', value: 1}
          - {labels: '{alertname="SpindleCheckpointsBehind"}', value: 1}
          - {labels: '{alertname="SpindleFactsBehind"}', value: 1}
