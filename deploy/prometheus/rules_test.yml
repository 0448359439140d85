# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 30s

tests:
  - name: An alarm names its machine and cause, keeps the config's labels, and links to the page
    interval: 30s
    input_series:
      - {series: 'somwatch_alarm{machine="P 1", job="somwatch", instance="a"}', values: 0 0 1x4 0x20}
      - series: 'somwatch_alarm_notice{machine="P 1", area="x", event="e", notice="1", severity="warning", group="g", job="somwatch", instance="a"}'
        values: _ _ 1x4 0x20
      - {series: 'somwatch_alarm_duration_seconds{event="e"}', values: _ _ 2520x20}
      - {series: 'somwatch_alarm_cause_actual{event="e", sensor="bearing", unit="C"}', values: _ _ 78x20}
      - {series: 'somwatch_alarm_cause_expected{event="e", sensor="bearing", unit="C"}', values: _ _ 64.25x20}
      - {series: 'somwatch_alarm_cause_first{event="e", sensor="bearing", unit="C"}', values: _ _ 70x20}
      - {series: 'somwatch_alarm_cause_peak{event="e", sensor="bearing", unit="C"}', values: _ _ 81x20}
      - {series: 'somwatch_alarm_cause_actual{event="another", sensor="a", unit=""}', values: 1x20}
      - {series: 'somwatch_alarm_resembles{event="e", fault="lubrication"}', values: _ _ 1x20}
      - {series: 'somwatch_build_info{page_url="http://a/", job="somwatch", instance="a"}', values: 1x20}
      - {series: 'somwatch_build_info{page_url="http://b/", job="somwatch", instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 30s, alertname: SomwatchAlarm}
      - eval_time: 1m
        alertname: SomwatchAlarm
        exp_alerts:
          - exp_labels:
              {machine: P 1, area: x, event: e, notice: "1", severity: warning, group: g,
               service: somwatch-warning, namespace: somwatch-warning, instance: somwatch-warning}
            exp_annotations:
              summary: "P 1, 42m 0s: bearing 78 C, expected 64.25 (at first 70, peak 81); resembles lubrication"
              link: http://a/#/machine/P%201?event=e
      - {eval_time: 4m, alertname: SomwatchAlarm}

  - name: One unbroken alert, and its acknowledgement, through lost scrapes and a move
    interval: 30s
    input_series:
      - {series: 'somwatch_alarm{machine="p", instance="a"}', values: &first 1x3 stale _ _ 1x4 stale}
      - {series: 'somwatch_alarm{machine="p", instance="b"}', values: &second _x14 1x10}
      - {series: 'somwatch_alarm_notice{machine="p", event="e", notice="1", instance="a"}', values: *first}
      - {series: 'somwatch_alarm_notice{machine="p", event="e", notice="1", instance="b"}', values: *second}
      - {series: 'somwatch_alarm_acknowledged{machine="p", event="e", notice="1", instance="a"}', values: _ 1x2 stale _ _ 1x4 stale}
      - {series: 'somwatch_alarm_acknowledged{machine="p", event="e", notice="1", instance="b"}', values: *second}
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{machine="p"}[11m]))
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SomwatchAlarm"}', value: 21}
          - {labels: '{alertname="SomwatchUnacknowledged"}', value: 1}

  - name: A dead daemon is reported and is no recovery, but an ended event or a removed machine resolves
    interval: 30s
    input_series:
      - {series: 'up{job="somwatch", instance="a"}', values: 1 1 0x60}
      - {series: 'up{job="somwatch", instance="b"}', values: 1x62}
      - {series: 'somwatch_alarm_notice{machine="p", job="somwatch", instance="a"}', values: 1 1 stale}
      - {series: 'somwatch_alarm_notice{machine="ended", job="somwatch", instance="a"}', values: 1 0 stale}
      - {series: 'somwatch_alarm_notice{machine="gone", job="somwatch", instance="b"}', values: 1 1 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, machine, source) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SomwatchAlarm", machine="p"}', value: 1}
          - {labels: '{alertname="SomwatchDown"}', value: 1}

  - name: A dead source is one alert, and only an unexcused machine has its own
    interval: 30s
    input_series:
      - &up {series: 'up{job="somwatch"}', values: 1x60}
      - {series: 'somwatch_source_up{source="mqtt"}', values: 0x20}
      - {series: 'somwatch_machine_status{machine="a", status="no_data"}', values: 1x20}
      - {series: 'somwatch_machine_status{machine="b", status="no_data"}', values: 1x20}
      - {series: 'somwatch_machine_status{machine="silent", status="no_data"}', values: 1x20}
      - {series: 'somwatch_machine_status{machine="back", status="no_data"}', values: 1x15 0x5}
      - {series: 'somwatch_no_data_excused{machine="a", reason="source_down"}', values: 1x20}
      - {series: 'somwatch_no_data_excused{machine="b", reason="source_down"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="SomwatchSourceDown", source="mqtt"}', value: 1}
          - {labels: '{alertname="SomwatchNoData", machine="silent"}', value: 1}

  - name: Old readings, and rejections that fall on one machine, are told of with their cause
    interval: 30s
    input_series:
      - *up
      - {series: 'somwatch_not_scored{machine="old", reason="stale"}', values: 1x40}
      - {series: 'somwatch_not_scored{machine="late", reason="rejected"}', values: 1x40}
      - {series: 'somwatch_machine_status{machine="late", status="no_data"}', values: 1x40}
      - {series: 'somwatch_machine_readings_total{machine="part", outcome="accepted"}', values: 0+9x40}
      - {series: 'somwatch_machine_readings_total{machine="part", outcome="late"}', values: 0+1x40}
      - {series: 'somwatch_machine_readings_total{machine="once", outcome="accepted"}', values: 0+9x40}
      - {series: 'somwatch_machine_readings_total{machine="once", outcome="late"}', values: 0x9 90x30}
      - {series: 'somwatch_machine_readings_total{machine="once", outcome="duplicate"}', values: 0+9x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SomwatchStaleReadings", machine="old"}', value: 1}
          - {labels: '{alertname="SomwatchNoData", machine="late"}', value: 1}
          - {labels: '{alertname="SomwatchMachineReadingsRejected", machine="part"}', value: 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: SomwatchNoData
        exp_alerts:
          - exp_labels: {machine: late, severity: warning}
            exp_annotations: {summary: "late is not being watched: its readings are rejected", link: ""}

  - name: A lasting sensor fault has its own alert
    interval: 30s
    input_series:
      - *up
      - {series: 'somwatch_sensor_fault{machine="q", sensor="flow", fault="out_of_range"}', values: 1x30}
      - {series: 'somwatch_sensor_fault{machine="q", sensor="heat", fault="dead"}', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 11m
        alertname: SomwatchSensorFault
        exp_alerts:
          - exp_labels: {machine: q, sensor: flow, fault: out_of_range, severity: warning}
            exp_annotations: {summary: "q: sensor flow is out of range", link: ""}

  - name: Six unfamiliar hours raise one alert that names the current sensors, and it resolves
    interval: 1m
    input_series:
      - {series: 'somwatch_unfamiliar{machine="p", area="x", instance="a"}', values: 1x100 stale _x8 1x270 stale}
      - {series: 'somwatch_sensor_unfamiliar{machine="p", sensor="flow"}', values: 1x100 stale}
      - {series: 'somwatch_sensor_unfamiliar{machine="p", sensor="speed"}', values: _x110 1x270 stale}
      - {series: 'somwatch_sensor_unfamiliar{machine="p", sensor="ambient"}', values: _x110 1x270 stale}
      - {series: 'somwatch_unfamiliar{machine="unnamed"}', values: 1x380 stale}
      - {series: 'somwatch_unfamiliar{machine="brief"}', values: _x200 1x180 stale}
      - {series: 'somwatch_sensor_unfamiliar{machine="brief", sensor="load"}', values: _x200 1x180 stale}
    alert_rule_test:
      - {eval_time: 5h59m, alertname: SomwatchUnfamiliar}
      - eval_time: 6h1m
        alertname: SomwatchUnfamiliar
        exp_alerts:
          - exp_labels: {machine: p, area: x, severity: info}
            exp_annotations:
              summary: >-
                p runs in unfamiliar conditions (ambient, speed).
                Only larger faults alarm meanwhile. If these conditions are normal, retrain
              link: ""
          - exp_labels: {machine: unnamed, severity: info}
            exp_annotations:
              summary: >-
                unnamed runs in unfamiliar conditions.
                Only larger faults alarm meanwhile. If these conditions are normal, retrain
              link: ""
      - {eval_time: 6h40m, alertname: SomwatchUnfamiliar}

  - name: A machine that no replica has is reported, unless the brokers are out of reach
    interval: 30s
    input_series:
      - *up
      - {series: 'somwatch_source_up{source="kafka", instance="a"}', values: 1x20 0x20}
      - {series: 'somwatch_machine_unassigned{machine="silent", instance="a"}', values: 1x40}
      - {series: 'somwatch_machine_unassigned{machine="silent", instance="b"}', values: 1x40}
      - {series: 'somwatch_machine_unassigned{machine="p", instance="a"}', values: 1x40}
      - {series: 'somwatch_machine_status{machine="p", status="scored", instance="b"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="SomwatchNeverHeard", machine="silent"}', value: 1}
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="SomwatchSourceDown", source="kafka"}', value: 1}

  - name: Clocks that differ are reported, and a backlog that is being worked off is not
    interval: 30s
    input_series:
      - *up
      - {series: 'somwatch_clock_offset_seconds{machine="wrong", instance="a"}', values: 120x30}
      - {series: 'somwatch_clock_offset_seconds{machine="busy", instance="a"}', values: 120x6 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="SomwatchClocksDiffer", machine="wrong"}', value: 1}

  - name: Trouble that keeps changing its kind is reported all the same
    interval: 1m
    input_series:
      - *up
      - {series: 'somwatch_alarm{machine="patchy"}', values: 0x20}
      - {series: 'somwatch_not_scored{machine="patchy", reason="silent"}', values: 1x3 stale _x4 1x11}
      - {series: 'somwatch_sensor_fault{machine="patchy", sensor="flow", fault="dead"}', values: _x4 1x3 stale}
      - {series: 'somwatch_sensor_fault{machine="p", sensor="flow", fault="dead"}', values: 1x4 stale}
      - {series: 'somwatch_sensor_fault{machine="p", sensor="flow", fault="intermittent"}', values: _x5 1x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="SomwatchPatchyReadings", machine="patchy"}', value: 1}
          - {labels: '{alertname="SomwatchSensorFault", machine="p"}', value: 1}

  - name: The daemon's own troubles
    interval: 30s
    input_series:
      - *up
      - {series: somwatch_healthy, values: 0x60}
      - {series: somwatch_config_last_reload_successful, values: 0x60}
      - {series: 'somwatch_model_load_failed{machine="p"}', values: 1x60}
      - {series: 'somwatch_machine_status{machine="p", status="no_data"}', values: 1x60}
      - {series: 'somwatch_model_suspect{machine="q"}', values: 1x60}
      - {series: somwatch_history_writable, values: 0x60}
      - {series: somwatch_scoring_errors_total, values: 0+1x60}
      - {series: 'somwatch_requests_refused_total{code="503"}', values: 0+1x60}
      - {series: 'somwatch_readings_accepted_total{source="http"}', values: 0+100x60}
      - {series: 'somwatch_readings_rejected_total{source="http", reason="late"}', values: 0+5x60}
      - {series: 'somwatch_readings_accepted_total{source="mqtt"}', values: 0+100x60}
      - {series: 'somwatch_readings_rejected_total{source="mqtt", reason="duplicate"}', values: 0+50x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SomwatchNotScoring"}', value: 1}
          - {labels: '{alertname="SomwatchReloadFailed"}', value: 1}
          - {labels: '{alertname="SomwatchModelBroken", machine="p"}', value: 1}
          - {labels: '{alertname="SomwatchModelSuspect", machine="q"}', value: 1}
          - {labels: '{alertname="SomwatchNoHistory"}', value: 1}
          - {labels: '{alertname="SomwatchScoringErrors"}', value: 1}
          - {labels: '{alertname="SomwatchOverloaded"}', value: 1}
          - {labels: '{alertname="SomwatchReadingsRejected", source="http"}', value: 1}
