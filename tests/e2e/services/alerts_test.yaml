# For `promtool test rules`. One sample a minute; a+bxn is n steps of b, from a.
rule_files: [../../../charts/advisor-gate/files/alerts.yaml]
tests:
  - name: reviews fail in one namespace, over two pods; a rare failure and a lone one are no alert
    interval: 1m
    input_series:
      - {series: 'shunt_router_judge_calls_total{namespace="a",pod="1",model="m",algorithm="advisor",outcome="timeout"}', values: 0+1x60}
      - {series: 'shunt_router_judge_calls_total{namespace="a",pod="2",model="m",algorithm="advisor",outcome="decided"}', values: 0+1x60}
      - {series: 'shunt_router_judge_calls_total{namespace="rare",model="m",algorithm="advisor",outcome="timeout"}', values: 0+1x60}
      - {series: 'shunt_router_judge_calls_total{namespace="rare",model="m",algorithm="advisor",outcome="decided"}', values: 0+9x60}
      - {series: 'shunt_router_judge_calls_total{namespace="lone",model="m",algorithm="advisor",outcome="timeout"}', values: 0x5 1x55}
    alert_rule_test:
      - {alertname: AdvisorGateReviewsFailing, eval_time: 4m}
      - alertname: AdvisorGateReviewsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: a, model: m, severity: warning}
            exp_annotations:
              summary: 50% of the reviews for m fail
              description: With fail_open, these turns are served unreviewed. `advisor-gate reviews --result failed` gives the causes.
      - {alertname: AdvisorGateReviewsFailing, eval_time: 100m}

  - name: a tenth of the turns fail; a hundredth is no alert
    interval: 1m
    input_series:
      - {series: 'shunt_router_decisions_total{namespace="a",model="m",algorithm="advisor",source="gated_error"}', values: 0+1x30}
      - {series: 'shunt_router_decisions_total{namespace="a",model="m",algorithm="advisor",source="advisor_pass"}', values: 0+9x30}
      - {series: 'shunt_router_decisions_total{namespace="rare",model="m",algorithm="advisor",source="gated_error"}', values: 0+1x30}
      - {series: 'shunt_router_decisions_total{namespace="rare",model="m",algorithm="advisor",source="advisor_pass"}', values: 0+99x30}
    alert_rule_test:
      - {alertname: AdvisorGateTurnsFailing, eval_time: 4m}
      - alertname: AdvisorGateTurnsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: a, model: m, severity: critical}
            exp_annotations:
              summary: 10% of the turns for m fail at the gate
              description: Agents are getting errors. The gate's `request` log lines give the causes.

  - name: two gates refuse a config until it is mended
    interval: 1m
    input_series:
      - {series: 'advisor_gate_config_refused{namespace="a",pod="1"}', values: 1x10 0x10}
      - {series: 'advisor_gate_config_refused{namespace="a",pod="2"}', values: 2x10 0x10}
      - {series: 'advisor_gate_config_refused{namespace="a",pod="3"}', values: 0x20}
    alert_rule_test:
      - {alertname: AdvisorGateConfigRefused, eval_time: 4m}
      - alertname: AdvisorGateConfigRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: {namespace: a, severity: warning}
            exp_annotations:
              summary: 2 gate(s) refused a new config
              description: They still run the last good one. The `config_refused` log line gives the cause.
      - {alertname: AdvisorGateConfigRefused, eval_time: 12m}

  - name: a store keeps failing; one bad minute is no alert
    interval: 1m
    input_series:
      - {series: 'advisor_gate_store_errors_total{namespace="a"}', values: 0+1x30}
      - {series: 'advisor_gate_store_errors_total{namespace="blip"}', values: 0x10 50x20}
    alert_rule_test:
      - {alertname: AdvisorGateStoreFailing, eval_time: 9m}
      - alertname: AdvisorGateStoreFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {namespace: a, severity: warning}
            exp_annotations:
              summary: The gates' state store keeps failing
              description: Turns are served unreviewed, or refused if fail_open is false. The `store_error` log lines give the causes.
