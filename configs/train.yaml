# One pump, from a historian's export:
#   somwatch train p101.csv -c configs/train.yaml -o p101.somw
# Every key is optional. `somwatch inspect p101.csv --write-config FILE` writes one for your file.

data:
  timezone: Europe/Oslo       # of times that name no zone
  day_first: true             # 01/02/2027 is 1 February
  ignore: [operator_note, "*_setpoint"]
  missing: [-200]             # what this logger writes when it has no reading

train:
  interval: 1m                # faster readings are averaged
  false_alarms_per_month: 0.5
  drivers: [speed]            # sets the operating point
  running:
    sensor: speed
    above: 100
    settle: 10m
  exclude:                    # not healthy; in the zone above
    - 2026-03-02 06:00..2026-03-09 18:00
  sensors:
    bearing_temperature: {max: 200, min_deviation: 3, direction: high}
