# A model for each machine of one long table:
#   somwatch train plant.csv -c configs/train-fleet.yaml -o models/
# For a folder with a file for each machine, leave out `machine_column`.

data:
  machine_column: asset
  from: 2026-01-01

train:
  running: {sensor: speed, above: 100}

# By name or pattern. An entry changes only the keys that it gives; the most exact entry wins.
machines:
  "p2*":                      # the slow pumps
    train:
      running: {above: 20}
  p204:
    data:
      from: 2026-05-12        # overhauled
      ignore: [vibration]     # its sensor is loose
