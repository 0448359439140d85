// Each sensor's actual and expected value, its share of the score, and its health.
import { html } from "./dom.js";
import { SEVERITY_TONES, badge, duration, number, spaced } from "./words.js";

const HEADINGS = ["Sensor", "Actual", "Expected", "Share"];

function row(sensor, cause, tone, title) {
  const { name, unit, health, muted_until: mutedUntil, delay_seconds: delay } = sensor;
  const { actual, expected, share = 0 } = cause ?? {};
  const size = Math.max(Math.abs(actual), Math.abs(expected));
  const bar = html("span", { class: "bar", style: `--fill: ${100 * share}%` });
  const fault = health && health !== "ok" && badge("warning", spaced(health));
  const marks = [
    html("span", { class: "muted" }, unit),
    " ",
    fault,
    mutedUntil && badge("idle", "muted"),
    delay >= 1 && badge("idle", `${duration(delay)} behind`),
  ];
  return html(
    "tr",
    { "data-key": name, class: tone ? `${tone} blamed` : "idle" },
    html("th", { scope: "row" }, title, " ", marks),
    html("td", {}, number(actual, size)),
    html("td", {}, number(expected, size)),
    html("td", { class: "score" }, cause && [bar, `${Math.round(100 * share)}%`]),
  );
}

function unknownNote({ name, resembles }) {
  const hint = resembles ? ` Is it ${resembles}?` : "";
  return html("p", { class: "note" }, `${name} is sent, but is not in the model.${hint}`);
}

function rejectedNote({ rejected }) {
  const counts = Object.entries(rejected).map(([reason, count]) => `${count} ${spaced(reason)}`);
  return counts.length > 0 && html("p", { class: "muted" }, `Rejected: ${counts.join(", ")}.`);
}

/** A sensor's name is a button that calls `show`. Those in `shown` have a chart already. */
export function sensorTable(machine, shown, show) {
  const causes = new Map(machine.causes.map((cause) => [cause.sensor, cause]));
  // Only an open alarm's own sensors: as a fault fades, the shares fall on healthy ones.
  const toneOf = ({ name }) =>
    SEVERITY_TONES[machine.open_events.find(({ sensors }) => sensors.includes(name))?.severity];
  const sensors = machine.sensors.toSorted((a, b) => Boolean(toneOf(b)) - Boolean(toneOf(a)));
  const title = ({ name }) => {
    const looks = { class: "plain", "aria-pressed": String(shown.includes(name)) };
    const isCharted = machine.charted_sensors.includes(name);
    return isCharted ? html("button", { ...looks, onclick: () => show(name) }, name) : name;
  };
  const rows = sensors.map((each) => row(each, causes.get(each.name), toneOf(each), title(each)));
  const isOld = (machine.not_scored || machine.status !== "scored") && causes.size > 0;
  const table = html(
    "table",
    { class: isOld ? "sensors stale" : "sensors" },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        HEADINGS.map((text) => html("th", {}, text)),
      ),
    ),
    html("tbody", {}, rows),
  );
  return html(
    "div",
    {},
    html("p", { class: "note", hidden: !isOld }, "These are from the last step that was scored."),
    html("div", { class: "scrolls", tabindex: 0 }, table),
    rejectedNote(machine),
    machine.unknown_sensors.slice(0, 3).map(unknownNote),
  );
}
