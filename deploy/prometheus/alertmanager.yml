route:
  receiver: operators
  group_by: [alertname, machine]
  group_wait: 10s
  repeat_interval: 12h
  routes:
    - matchers: [alertname = SomwatchAlarm]
      # Machines that deviate in the same sensors within an hour share a `group`.
      group_by: [alertname, group, severity]
      # Acknowledged alarms repeat too. Keep this below Alertmanager's --data.retention (5 days by
      # default): it sends "resolved" only for a notification that it still has in its log.
      repeat_interval: 4d
      routes: &alarm_routes
        # - matchers: [severity = critical, criticality = high]
        #   receiver: pager
    - matchers: [alertname = SomwatchUnacknowledged]
      group_by: [alertname, group, severity]
      repeat_interval: 12h
      routes: *alarm_routes

receivers:
  # Until a channel is added here, alerts show only on Alertmanager's own page.
  - name: operators
    # webhook_configs:
    #   - url: http://127.0.0.1:8080/alerts
