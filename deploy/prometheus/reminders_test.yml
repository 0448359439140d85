# promtool test rules deploy/prometheus/reminders_test.yml
rule_files: [rules.yml]
evaluation_interval: 4m  # These tests span 12 hours.

tests:
  - name: Only an unacknowledged alarm has a reminder, and one that starts shelved never fires
    interval: 4m
    input_series:
      - {series: 'somwatch_alarm_notice{event="ignored", notice="1"}', values: 1x185}
      - {series: 'somwatch_alarm_notice{event="early", notice="1"}', values: 1x185}
      - {series: 'somwatch_alarm_acknowledged{event="early", notice="1"}', values: _ 1x184}
      - {series: 'somwatch_alarm_notice{event="late", notice="1"}', values: 1x185}
      - {series: 'somwatch_alarm_acknowledged{event="late", notice="1"}', values: _x182 1x3}
      - {series: 'somwatch_alarm_notice{event="shelved", notice="1"}', values: 1x185}
      - {series: 'somwatch_alarm_acknowledged{event="shelved", notice="1"}', values: 1x185}
    promql_expr_test:
      - expr: &firing_events count by (alertname, event) (ALERTS{alertstate="firing", event!=""})
        eval_time: 12h4m
        exp_samples:
          - {labels: '{alertname="SomwatchAlarm", event="ignored"}', value: 1}
          - {labels: '{alertname="SomwatchAlarm", event="early"}', value: 1}
          - {labels: '{alertname="SomwatchAlarm", event="late"}', value: 1}
          - {labels: '{alertname="SomwatchUnacknowledged", event="ignored"}', value: 1}
          - {labels: '{alertname="SomwatchUnacknowledged", event="late"}', value: 1}
      - expr: *firing_events
        eval_time: 12h12m
        exp_samples:
          - {labels: '{alertname="SomwatchAlarm", event="ignored"}', value: 1}
          - {labels: '{alertname="SomwatchAlarm", event="early"}', value: 1}
          - {labels: '{alertname="SomwatchAlarm", event="late"}', value: 1}
          - {labels: '{alertname="SomwatchUnacknowledged", event="ignored"}', value: 1}
