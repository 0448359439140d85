# An alert is identified by its labels. Machine alerts drop those that say which replica was scraped,
# so that a machine that moves does not notify again. They keep the labels from somwatch's config.
groups:
  - name: somwatch-machines
    rules:
      - record: machine_event:alarm_notice:standing
        # In order: standing now; standing when last scraped, for 5 minutes, or for as long as a day
        # while a daemon is down.
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
              somwatch_alarm_notice == 1
            or
              last_over_time(somwatch_alarm_notice[5m]) == 1 unless on (machine) somwatch_alarm
            or
              (last_over_time(somwatch_alarm_notice[1d]) == 1 unless on (machine) somwatch_alarm)
              and on (job, instance) up == 0
          )

      - record: machine_event:alarm_notice:unacknowledged
        expr: |
          machine_event:alarm_notice:standing
          unless on (event, notice) last_over_time(somwatch_alarm_acknowledged[1d])

      - alert: SomwatchAlarm
        # An acknowledged notice keeps firing until its event ends, so that "resolved" is true.
        # One that was shelved from its start never fires.
        expr: |
          machine_event:alarm_notice:unacknowledged
          or
          machine_event:alarm_notice:standing
          and on (event, notice) last_over_time(ALERTS{alertname="SomwatchAlarm"}[1d])
        # Stock Alertmanager configs let a critical alert inhibit every warning with the same name
        # and the same `service` (Debian), `namespace` (kube-prometheus-stack) or `instance`
        # (Alertmanager's example). Missing labels count as equal, so these differ by severity.
        labels: &inhibition_scope
          service: somwatch-{{ $labels.severity }}
          namespace: somwatch-{{ $labels.severity }}
          instance: somwatch-{{ $labels.severity }}
        annotations: &alarm_annotations
          summary: >-
            {{- $e := printf "{event=%q}" $labels.event -}}
            {{ $labels.machine }}
            {{- with printf "somwatch_alarm_duration_seconds%s or on () last_over_time(somwatch_alarm_duration_seconds%s[1d])" $e $e | query -}}
            , {{ . | first | value | humanizeDuration }}
            {{- end }}:
            {{ with printf "somwatch_alarm_cause_actual%s or on () last_over_time(somwatch_alarm_cause_actual%s[1d])" $e $e | query -}}
            {{ $cause := . | first -}}
            {{ $s := printf "{event=%q,sensor=%q}" $labels.event $cause.Labels.sensor -}}
            {{ $cause.Labels.sensor }} {{ $cause.Value | printf "%.4g" }}{{ with $cause.Labels.unit }} {{ . }}{{ end }}
            {{- with printf "somwatch_alarm_cause_expected%s or on () last_over_time(somwatch_alarm_cause_expected%s[1d])" $s $s | query -}}
            , expected {{ . | first | value | printf "%.4g" }}
            {{- end }}
            {{- with printf "somwatch_alarm_cause_first%s" $s | query }} (at first {{ . | first | value | printf "%.4g" }}
            {{- with printf "somwatch_alarm_cause_peak%s" $s | query }}, peak {{ . | first | value | printf "%.4g" }}{{ end -}}
            ){{ end }}
            {{- else -}}
            unlike its healthy history
            {{- end }}
            {{- with printf "somwatch_alarm_resembles%s" $e | query -}}
            {{ $fault := . | first | label "fault" -}}
            ; {{ if eq $fault "new" }}unlike any known fault{{ else }}resembles {{ $fault }}{{ end }}
            {{- end }}
          link: &link >-
            {{- with printf "somwatch_build_info and on (job, instance) somwatch_alarm{machine=%q}" $labels.machine | query -}}
            {{ . | first | label "page_url" }}#/machine/{{ $labels.machine | urlquery | reReplaceAll "[+]" "%20" }}
            {{- with $labels.event }}?event={{ . }}{{ end }}
            {{- end }}

      - alert: SomwatchUnacknowledged
        # The reminder. It resolves when the alarm is acknowledged, shelved, superseded or ended.
        expr: machine_event:alarm_notice:unacknowledged
        for: 12h
        labels: *inhibition_scope
        annotations: *alarm_annotations

      - alert: SomwatchNoData
        # Left out are machines whose source is down, and those that have not had time to report
        # since a start, unless they were silent before it.
        expr: |
          group without (status, job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_machine_status{status="no_data"}[3m]) == 1
          )
          unless on (machine) somwatch_machine_status{status="no_data"} == 0
          unless on (machine) last_over_time(somwatch_no_data_excused{reason="source_down"}[3m])
          unless on (machine) (
            last_over_time(somwatch_no_data_excused[3m])
            unless on (machine) ALERTS{alertname="SomwatchNoData", alertstate="firing"}
          )
          unless on (machine) last_over_time(somwatch_model_load_failed[3m])
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{- $reason := "" -}}
            {{- with printf "somwatch_not_scored{machine=%q}" $labels.machine | query -}}
            {{- $reason = . | first | label "reason" -}}
            {{- end -}}
            {{ $labels.machine }} is not being watched:
            {{ if eq $reason "silent" }}no new readings arrive
            {{- else if eq $reason "rejected" }}its readings are rejected
            {{- else }}too few of its sensors report{{ end }}
          link: *link

      - alert: SomwatchStaleReadings
        expr: |
          group without (reason, job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_not_scored{reason="stale"}[3m])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} is not being watched: its readings are old when they arrive"
          link: *link

      - alert: SomwatchClocksDiffer
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_clock_offset_seconds[3m])
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} may be scored wrongly: the clocks of its gateways differ"
          link: *link

      - alert: SomwatchMachineReadingsRejected
        expr: |
          sum without (outcome, job, instance, namespace, service, pod, container, endpoint) (
            rate(somwatch_machine_readings_total{outcome!~"accepted|duplicate|no_known_sensor"}[5m])
          )
          > on (machine) group_left ()
          0.05 * sum by (machine) (rate(somwatch_machine_readings_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 5% of the readings of {{ $labels.machine }} are dropped"
          link: *link

      - alert: SomwatchNeverHeard
        # Under Kafka, a machine belongs to no replica until it has sent something.
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_machine_unassigned[3m])
          )
          unless on (machine) last_over_time(somwatch_machine_status[3m])
          unless on () (somwatch_source_up == 0 and on (job, instance) somwatch_machine_unassigned)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} is not being watched: no replica has heard from it"

      - alert: SomwatchSensorFault
        # A fault stands while its sensor has any, or one that changes its kind would never be due.
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_sensor_fault[10m])
            and on (machine, sensor) last_over_time(somwatch_sensor_fault[3m])
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.machine }}: sensor {{ $labels.sensor }} is {{ $labels.fault | reReplaceAll "_" " " }}
          link: *link

      - alert: SomwatchUnfamiliar
        # One alert per machine: the sensors are an annotation, so a change among them does not
        # restart `for`. The 15m range bridges lost scrapes and short stops.
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_unfamiliar[15m])
          )
        for: 6h
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.machine }} runs in unfamiliar conditions
            {{- with printf "group by (sensor) (last_over_time(somwatch_sensor_unfamiliar{machine=%q}[15m]))" $labels.machine | query }}
            ({{ range $index, $sample := sortByLabel "sensor" . }}{{ if $index }}, {{ end }}{{ $sample.Labels.sensor }}{{ end }})
            {{- end }}.
            Only larger faults alarm meanwhile. If these conditions are normal, retrain
          link: *link

      - record: machine:unscored:bool
        expr: |
          group without (reason, sensor, fault, job, instance, namespace, service, pod, container, endpoint) (
            (somwatch_not_scored or somwatch_sensor_fault{fault=~"dead|intermittent"})
            unless on (machine) somwatch_no_data_excused{reason="source_down"}
          )
          or on (machine)
          0 * group without (job, instance, namespace, service, pod, container, endpoint) (somwatch_alarm)

      - alert: SomwatchPatchyReadings
        # For a feed whose trouble keeps changing, so that no other alert lasts long enough to fire.
        expr: |
          avg_over_time(machine:unscored:bool[25m]) > 0.5
          and max_over_time(machine:unscored:bool[5m]) == 1
          and machine:unscored:bool offset 12m
          unless on (machine) last_over_time(ALERTS{
            alertname=~"Somwatch(NoData|StaleReadings|SensorFault)", alertstate="firing"
          }[6m])
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.machine }} is not being watched in full: its readings come and go"
          link: *link

      - alert: SomwatchModelBroken
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_model_load_failed[3m])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The model file of {{ $labels.machine }} cannot be loaded"
          link: *link

      - alert: SomwatchModelSuspect
        expr: |
          group without (job, instance, namespace, service, pod, container, endpoint) (
            last_over_time(somwatch_model_suspect[3m])
          )
        labels:
          severity: warning
        annotations:
          summary: "The new model file of {{ $labels.machine }} notices less than the one before"
          link: *link

  - name: somwatch-daemon
    rules:
      - alert: SomwatchDown
        expr: up{job="somwatch"} == 0 or absent(up{job="somwatch"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "somwatch cannot be scraped, so no new alarm can be seen"

      - alert: SomwatchNotScoring
        expr: last_over_time(somwatch_healthy[3m]) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "somwatch is refusing readings. Look for a full disk; /-/healthy has the cause"

      - alert: SomwatchNoHistory
        expr: last_over_time(somwatch_history_writable[3m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "somwatch cannot save its history; /api/v1/status has the cause"

      - alert: SomwatchSourceDown
        expr: last_over_time(somwatch_source_up[3m]) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Source {{ $labels.source }} is down, so its machines are not being watched"

      - alert: SomwatchReloadFailed
        expr: last_over_time(somwatch_config_last_reload_successful[3m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "somwatch has refused a config or a model; /api/v1/status has the cause"

      - alert: SomwatchReadingsRejected
        # Repeats, and machines or tags that nobody asked us to watch, are part of normal running.
        expr: |
          sum without (reason) (
            rate(somwatch_readings_rejected_total{
              reason!~"duplicate|retained|other_shard|unmapped|unknown_machine|no_known_sensor"
            }[10m])
          ) > 0.01 * rate(somwatch_readings_accepted_total[10m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Over 1% of the readings from {{ $labels.source }} are dropped; /api/v1/status has the cause"

      - alert: SomwatchOverloaded
        expr: rate(somwatch_requests_refused_total{code="503"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "somwatch keeps asking senders to try again"

      - alert: SomwatchScoringErrors
        expr: increase(somwatch_scoring_errors_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "somwatch has met an exception while scoring; its log has the traceback"
