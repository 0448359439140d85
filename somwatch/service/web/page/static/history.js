// A machine's score and chosen sensors, over any span that the daemon has kept.
import { get, query } from "./api.js";
import { bandKeys, drawComparison, drawScore } from "./charts.js";
import { html, update } from "./dom.js";
import { moment } from "./words.js";

const DAY = 86400;
const LENGTHS = {
  Latest: 0,
  Day: DAY,
  Week: 7 * DAY,
  Month: 30 * DAY,
  Quarter: 92 * DAY,
  Year: 366 * DAY,
};
const POINTS = 3000;
const MOST_SENSORS = 3;
const STEPS_AROUND_AN_EVENT = 60;

let plotly;

/** Plotly is large, so only a machine's view waits for it. */
function loadPlotly() {
  plotly ??= new Promise((resolve) => {
    const [onload, onerror] = [resolve, () => (plotly = null)];
    document.head.append(html("script", { src: "static/plotly.min.js", onload, onerror }));
  });
  return plotly;
}

const seconds = (time) => Date.parse(time) / 1000;

/** One column of the history as a line, which breaks wherever a stop or an outage begins. */
function toSeries(history, column) {
  const { stops, outages } = history.bands;
  const breaks = [...stops, ...outages].map(([start]) => start).sort((a, b) => b - a);
  const series = { times: [], values: [] };
  history.time.forEach((time, step) => {
    while (breaks.at(-1) <= time) {
      series.times.push(breaks.pop());
      series.values.push(null);
    }
    series.times.push(time);
    series.values.push(history[column][step]);
  });
  return series;
}

/** Against a changing load, slow wear shows only in the difference. */
function toDifference(history) {
  const less = (expected, step) =>
    expected == null || history.actual[step] == null ? null : history.actual[step] - expected;
  const expected = history.expected.map((value) => (value == null ? null : 0));
  return { ...history, actual: history.expected.map(less), expected };
}

/** `asked` is from the address: an `event`, a `sensor`, the `last` stretch, or the `difference`. */
export function historyCharts(path, asked, refresh) {
  let last = asked.last in LENGTHS ? asked.last : asked.event ? null : "Latest";
  let zoomed = null;
  let chosen = asked.sensor && [asked.sensor];
  let difference = Boolean(asked.difference);
  let kept = {};
  const [buttons, caption] = [html("div", { class: "controls" }), html("p", { class: "muted" })];
  const scoreChart = html("div", { class: "chart" });
  const figures = Array.from({ length: MOST_SENSORS }, () =>
    html("figure", { hidden: true }, html("figcaption"), html("div", { class: "chart small" })),
  );

  function spanOf(machine, event) {
    const end = seconds(machine.last_time) + machine.interval_seconds;
    if (zoomed) return zoomed;
    if (last || !event) return LENGTHS[last] && end ? [end - LENGTHS[last], end] : null;
    const [from, to] = [seconds(event.start), event.end ? seconds(event.end) : end];
    const margin = Math.max((to - from) / 2, STEPS_AROUND_AN_EVENT * machine.interval_seconds);
    return [from - margin, Math.min(to + margin, Math.max(end, to))];
  }

  /** `event` is the one that the address names, or else the worst or the latest. */
  async function load(machine, event) {
    const charted = machine.charted_sensors;
    const wanted = (chosen ?? event?.sensors ?? []).filter((name) => charted.includes(name));
    const sensors = (wanted.length ? wanted : charted.slice(0, 1)).slice(0, MOST_SENSORS);
    const span = spanOf(machine, event);
    // A long span is fetched again only when it has moved by a point.
    const resolution = span && (span[1] - span[0]) / POINTS;
    const key = span && JSON.stringify([sensors, span.map((time) => Math.round(time / resolution))]);
    if (key && key === kept.key && Date.now() < kept.until) return kept;
    const [from, to] = span?.map((time) => Math.max(time, 0).toFixed(3)) ?? [];
    const fetchOne = (sensor) =>
      get(`${path}/history?${query({ from, to, sensor, points: POINTS })}`);
    const histories = await Promise.all(sensors.map(fetchOne));
    return (kept = { key, until: Date.now() + 1000 * resolution, span, sensors, histories });
  }

  function onspan(span) {
    zoomed = span;
    refresh();
  }

  function spanButton(label) {
    const onclick = () => {
      last = label;
      onspan(null);
    };
    return html("button", { onclick, "aria-pressed": String(label === last && !zoomed) }, label);
  }

  function differenceButton() {
    const onclick = () => {
      difference = !difference;
      refresh();
    };
    return html(
      "button",
      { class: "apart", onclick, "aria-pressed": String(difference) },
      "Difference",
    );
  }

  async function draw({ span, sensors, histories }, machine) {
    const [{ time: times, thinned }] = histories;
    const shown = span ?? [times[0], times.at(-1) + machine.interval_seconds];
    const isEmpty = !span && !times.length;
    const hourly = thinned.includes(true)
      ? " Older parts show each hour's lowest and highest."
      : "";
    const stretch = isEmpty ? "" : `${moment(shown[0] * 1000)} to ${moment(shown[1] * 1000)}.`;
    update(buttons, Object.keys(LENGTHS).map(spanButton), differenceButton());
    update(caption, stretch, times.length ? hourly : " No steps are kept of this time.");
    scoreChart.hidden = isEmpty;
    figures.forEach((figure, place) => (figure.hidden = isEmpty || place >= sensors.length));
    await loadPlotly();
    if (isEmpty || !scoreChart.isConnected) return;
    const frame = { timed: machine.timed || shown[0] > 1e9, span: shown, onspan };
    drawScore(scoreChart, {
      ...frame,
      bands: histories[0].bands,
      score: toSeries(histories[0], "score"),
    });
    (difference ? histories.map(toDifference) : histories).forEach((history, place) => {
      const [title, chart] = figures[place].children;
      const { name, unit } = machine.sensors.find((sensor) => sensor.name === sensors[place]);
      const key = (kind, text) => html("span", { class: `key muted ${kind}` }, text);
      const keys = difference
        ? key("actual", "actual less expected")
        : [key("actual", "actual"), key("expected", "expected")];
      title.className = "legend";
      update(title, html("strong", {}, unit ? `${name} (${unit})` : name), keys);
      const [actual, expected] = [toSeries(history, "actual"), toSeries(history, "expected")];
      drawComparison(chart, { ...frame, bands: history.bands, actual, expected });
    });
  }

  async function show(sensor) {
    chosen = [sensor];
    await refresh();
    figures[0].scrollIntoView({ block: "nearest" });
  }

  const element = html(
    "div",
    { class: "history" },
    buttons,
    caption,
    bandKeys(),
    scoreChart,
    figures,
  );
  const close = () => element.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  return { element, load, draw, show, close };
}
