"""Which model a machine runs, and what people have decided about its alarms."""
