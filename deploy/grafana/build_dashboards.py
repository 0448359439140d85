"""Write the dashboards as JSON: python deploy/grafana/build_dashboards.py [FOLDER]

Queries aggregate away `instance`, so a machine is one series whichever replica watches it.
"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import statetimeline as timeline
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
MACHINE = 'machine="$machine"'
SENSOR = f'{MACHINE}, sensor="$sensor"'
TO_MACHINE = (
    "/d/somwatch-machine?var-machine=${__data.fields.machine:percentencode}"
    "&${datasource:queryparam}&${__url_time_range}"
)


def panel(kind, title, width, height, *queries):
    made = kind.Panel().title(title).datasource(SOURCE).span(width).height(height)
    for letter, query in zip("ABC", queries, strict=False):
        made.with_target(query.datasource(SOURCE).ref_id(letter))
    return made


def over_time(expression, legend):
    return prometheus.Dataquery().expr(expression).legend_format(legend).range()


def now(expression, legend=""):
    return prometheus.Dataquery().expr(expression).legend_format(legend).instant()


def rows(expression):
    return now(expression).format(PromQueryFormat.TABLE)


def colours(base, *steps):
    """`steps` are pairs of a value and the colour from there up."""
    levels = [models.Threshold(value, colour) for value, colour in ((None, base), *steps)]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(levels)


def words(**by_text):
    """Show each value as a word, given as word=(value, colour)."""
    options = {
        str(value): models.ValueMappingResult(text=text.replace("_", " "), color=colour)
        for text, (value, colour) in by_text.items()
    }
    return [models.ValueMap(options)]


def figure(title, query, *steps, base="text"):
    """One number. Without data it says so, rather than show a calm zero."""
    return (
        panel(stat, title, 4, 4, query)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .color_mode(kinds.BigValueColorMode.VALUE)
        .thresholds(colours(base, *steps))
    )


def chart(title, width, *queries):
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    return panel(timeseries, title, width, 8, *queries).legend(legend)


def score_chart(title, width, query):
    dashed = common.GraphThresholdsStyleConfig().mode(kinds.GraphThresholdsStyleMode.DASHED)
    threshold = colours("transparent", (1, "red"))
    scores = chart(title, width, query).thresholds(threshold).thresholds_style(dashed)
    return scores.min(0).axis_soft_max(1.2)


def listing(title, width, expression, value=None):
    """A row for each series, linked to its machine, and sorted by its `value` if that is named."""
    options = {"excludeByName": {"Time": True, "Value": not value}}
    options["renameByName"] = {"Value": value} if value else {}
    link = models.DynamicConfigValue("links", [{"title": "Open this machine", "url": TO_MACHINE}])
    made = (
        panel(table, title, width, 8, rows(expression))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=options))
        .override_by_name("machine", [link])
    )
    if value:
        made.sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
    return made


def board(name, *panels):
    made = (
        dashboard.Dashboard(f"somwatch: {name}")
        .uid(f"somwatch-{name}")
        .tags(["somwatch"])
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .link(
            dashboard.DashboardLink("somwatch")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["somwatch"])
            .keep_time(True)
        )
    )
    for number, each in enumerate(panels, 1):
        made.with_panel(each.id(number))
    return made


def label_variable(label, series):
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.NATURAL_ASC)
    )


def fleet():
    alarm = "max by (machine) (somwatch_alarm)"
    score = "max by (machine) (somwatch_novelty_score)"
    silent = 'max by (machine) (somwatch_machine_status{status="no_data"})'
    faults = "max by (machine, sensor, fault) (somwatch_sensor_fault)"
    # `@ end()` picks the ten once, where a plain `topk` would pick anew at each step.
    peaks = "max by (machine) (max_over_time(somwatch_novelty_score[$__range] @ end()))"
    minutes = "max by (event) (somwatch_alarm_duration_seconds) / 60"
    top_sensor = "group by (event, sensor) (somwatch_alarm_cause_actual)"
    notices = "group by (machine, event, severity) (somwatch_alarm_notice == 1)"
    critical = (
        'group by (machine, event, severity) (somwatch_alarm_notice{severity="critical"} == 1)'
    )
    open_alarms = (
        f"max without (event) (({critical} or on (event) {notices}) "
        f"* on (event) group_left (sensor) {top_sensor} * on (event) group_left {minutes})"
    )
    severity = "max by (machine) (somwatch_alarm_severity)"
    accepted = "sum by (source) (rate(somwatch_readings_accepted_total[$__rate_interval]))"
    rejected = "sum(rate(somwatch_readings_rejected_total[$__rate_interval]))"
    started = "round(sum(increase(somwatch_alarms_total[$__range])))"
    return board(
        "fleet",
        figure("Machines", now(f"count({alarm})")).span(3),
        figure("Critical", now(f"sum({severity} == bool 2)"), (1, "red")).span(3),
        figure("In alarm", now(f"sum({alarm})"), (1, "orange")).span(3),
        figure("No data", now(f"sum({silent})"), (1, "orange")).span(3),
        figure("Faulty sensors", now(f"count({faults}) or 0 * count({alarm})"), (1, "orange")),
        figure("Alarms in this period", now(started)),
        figure("Daemons down", now('sum(1 - up{job="somwatch"})'), (1, "red")),
        listing("Open alarms", 12, f"round({open_alarms})", "minutes"),
        listing("Highest scores now", 12, f"topk(50, {score})", "score").decimals(2),
        score_chart(
            "The ten highest scores of this period",
            24,
            over_time(f"{score} and on (machine) topk(10, {peaks})", "{{machine}}"),
        ),
        listing("Machines without data", 8, f"{silent} == 1"),
        listing("Sensor faults", 8, faults),
        chart(
            "Readings a second",
            8,
            over_time(accepted, "{{source}}"),
            over_time(rejected, "rejected"),
        ).min(0),
    )


def machine():
    def highest(metric):
        return f"max(somwatch_{metric}{{{MACHINE}}})"

    def of_sensor(metric):
        return f"max(somwatch_{metric}{{{SENSOR}}})"

    alarm_words = words(quiet=(0, "green"), warning=(1, "orange"), critical=(2, "red"))
    status = f"max by (status) (somwatch_machine_status{{{MACHINE}}}) == 1"
    age = f"time() - ({highest('last_sample_timestamp_seconds')} > 0)"
    started = f"round(sum(increase(somwatch_alarms_total{{{MACHINE}}}[$__range])))"
    model = f"max by (model_id) (somwatch_model_info{{{MACHINE}}})"
    shares = f"max by (sensor) (somwatch_sensor_contribution_ratio{{{MACHINE}}})"
    faults = f"max by (sensor, fault) (somwatch_sensor_fault{{{MACHINE}}})"
    stacked = common.StackingConfig().mode(kinds.StackingMode.NORMAL)
    by_name = kinds.BigValueTextMode.NAME
    made = board(
        "machine",
        figure("Alarm", now(highest("alarm_severity"))).mappings(alarm_words),
        figure("Status", now(status, "{{status}}")).text_mode(by_name),
        figure("Score", now(highest("novelty_score")), (1, "red"), base="green").decimals(2),
        figure("Age of the last reading", now(age)).unit("s"),
        figure("Alarms in this period", now(started)),
        figure("Model", now(model, "{{model_id}}")).text_mode(by_name),
        score_chart("Score", 24, over_time(highest("novelty_score"), "score")),
        panel(
            timeline,
            "Alarm and status",
            24,
            5,
            over_time(f"1 + ({highest('alarm_severity')} > 0)", "alarm"),
            over_time(status, "{{status}}"),
        )
        .mappings(words(yes=(1, "blue"), warning=(2, "orange"), critical=(3, "red")))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED))
        .show_value(kinds.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(False)),
        chart(
            "$sensor: actual against expected",
            12,
            over_time(of_sensor("sensor_value"), "actual"),
            over_time(of_sensor("sensor_expected_value"), "expected"),
        ),
        chart("Each sensor's share of the score", 12, over_time(shares, "{{sensor}}"))
        .unit("percentunit")
        .stacking(stacked)
        .fill_opacity(60),
        chart(
            "Quantization error",
            12,
            over_time(highest("quantization_error"), "error"),
            over_time(highest("quantization_error_threshold"), "threshold"),
        ).min(0),
        listing("Sensor faults", 12, faults),
    )
    made.with_variable(label_variable("machine", "somwatch_alarm"))
    return made.with_variable(label_variable("sensor", f"somwatch_sensor_value{{{MACHINE}}}"))


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "dashboards"
    for build in (fleet, machine):
        text = json.dumps(build().build(), cls=JSONEncoder, indent=2, sort_keys=True)
        (folder / f"{build.__name__}.json").write_text(text + "\n")
