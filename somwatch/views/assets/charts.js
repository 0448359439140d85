// Charts over time. Plotly reads some text as markup, so no user's text is ever handed to it.
import { html, svg } from "./dom.js";

const LOGARITHMIC_ABOVE = 12;
const BANDS = {
  alarms: { shade: "alarm-shade", label: "in alarm" },
  stops: { shade: "stop-shade", label: "stopped" },
  outages: { shade: "outage-shade", label: "no data" },
  unfamiliar: { shade: "unfamiliar-shade", label: "unfamiliar conditions" },
};
// No zone changes its offset within a quarter of an hour.
const OFFSET_LASTS = 900;

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// A report names its zone. The live page names none, and gets the browser's.
const wallClock = new Intl.DateTimeFormat("sv", {
  dateStyle: "short",
  timeStyle: "medium",
  timeZone: document.body.dataset.zone,
});
const offsets = new Map();

const asSeconds = (wallTime) => Date.parse(`${wallTime.replace(" ", "T")}Z`) / 1000;

function offsetAt(seconds) {
  const start = Math.floor(seconds / OFFSET_LASTS) * OFFSET_LASTS;
  if (!offsets.has(start)) offsets.set(start, asSeconds(wallClock.format(start * 1000)) - start);
  return offsets.get(start);
}

/** Plotly knows no time zones, so it is given the time as the clock on the wall would show it. */
function position(seconds, { timed }) {
  if (!timed) return seconds;
  return new Date((seconds + offsetAt(seconds)) * 1000).toISOString().slice(0, -1);
}

function timeAt(place, { timed }) {
  if (!timed) return place;
  // Plotly leaves out the parts of a time that are zero.
  const wall = asSeconds(place + "0000-01-01 00:00:00".slice(place.length));
  return wall - offsetAt(wall - offsetAt(wall));
}

function line(name, series, chart, style) {
  const { values } = series;
  const isAlone = (index) => values[index - 1] == null && values[index + 1] == null;
  const anyAlone = values.some((value, index) => value != null && isAlone(index));
  return {
    name,
    x: series.times.map((time) => position(time, chart)),
    y: values,
    mode: anyAlone && values.length < 2000 ? "lines+markers" : "lines",
    line: { width: 1.4, ...style },
    marker: { size: 3 },
    hovertemplate: "%{y:.5~g}",
  };
}

function shading(kind, chart) {
  const [bands, shade] = [chart.bands[kind], colour(BANDS[kind].shade)];
  const corners = bands.flatMap(([start, end]) => [start, start, end, end, null]);
  const hatching = { shape: "/", fgcolor: shade, bgcolor: "transparent", solidity: 0.25 };
  return {
    x: corners.map((time) => (time == null ? null : position(time, chart))),
    y: bands.flatMap(() => [0, 1, 1, 0, null]),
    mode: "lines",
    fill: "toself",
    fillcolor: shade,
    fillpattern: kind === "outages" ? hatching : {},
    line: { width: 1, color: shade },
    hoverinfo: "skip",
  };
}

export function bandKeys() {
  const key = ([kind, { label }]) => html("span", { class: `key band ${kind}` }, label);
  return html("p", { class: "muted legend" }, Object.entries(BANDS).map(key));
}

const MOVES = [
  ["Earlier", "‹", -0.5, 1],
  ["Later", "›", 0.5, 1],
  ["Zoom out", "−", 0, 2],
  ["Zoom in", "+", 0, 0.5],
];

/** A chart's frame: its plot, and buttons that do for a finger or a key what a drag does. */
function makeFrame(element) {
  const plotted = html("div", { class: "plot" });
  const frame = { plotted };
  const show = (span) => (frame.chart.onspan ?? frame.redraw)(span);
  const move = ([label, sign, shift, factor]) => {
    const onclick = () => {
      const [first, last] = frame.span;
      const [middle, half] = [(first + last) / 2 + shift * (last - first), (last - first) / 2];
      show([middle - factor * half, middle + factor * half]);
    };
    return html("button", { onclick, title: label, "aria-label": label }, sign);
  };
  const reset = html("button", { onclick: () => show(null) }, "Reset");
  element.append(plotted, html("div", { class: "zoom" }, MOVES.map(move), reset));
  frame.follow = ({ "xaxis.range[0]": first, "xaxis.range[1]": last }) => {
    if (first != null && last != null) show([first, last].map((at) => timeAt(at, frame.chart)));
  };
  new ResizeObserver(() => frame.redraw(frame.span)).observe(plotted);
  return frame;
}

const frames = new WeakMap();

/** With `chart.onspan`, the owner is told of a zoom and brings the data for it. */
function plot(element, chart, lines, yaxis = {}, shapes = []) {
  if (!frames.has(element)) frames.set(element, makeFrame(element));
  const frame = frames.get(element);
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true };
  const shades = Object.keys(BANDS).filter((kind) => chart.bands[kind].length);
  const traces = [
    ...shades.map((kind) => shading(kind, chart)),
    ...lines.map((trace) => ({ ...trace, yaxis: "y2" })),
  ];
  const layout = (span) => ({
    width: frame.plotted.clientWidth,
    height: frame.plotted.clientHeight,
    margin: { t: 8, r: 8, b: 8, l: 44 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("muted"), family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: colour("card"), font: { color: colour("text") } },
    hovermode: "x unified",
    showlegend: false,
    // On a touch screen a drag should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: {
      ...axis,
      type: chart.timed ? "date" : "linear",
      range: span.map((time) => position(time, chart)),
      showgrid: false,
      tickangle: 0,
    },
    yaxis: { visible: false, range: [0, 1], fixedrange: true },
    yaxis2: { ...axis, overlaying: "y", tickmode: "auto", fixedrange: true, ...yaxis },
    shapes,
  });
  frame.chart = chart;
  frame.redraw = (span) => {
    frame.span = span ?? chart.span;
    if (!frame.plotted.clientWidth) return; // folded away, and drawn when it gets a size
    const options = { displayModeBar: false, doubleClick: false, showTips: false };
    // The lines' axis lies over that of the shading, which exists only while it has a trace.
    Plotly.react(frame.plotted, [{ x: [], y: [] }, ...traces], layout(frame.span), options);
    frame.plotted.removeAllListeners("plotly_relayout");
    frame.plotted.on("plotly_relayout", frame.follow);
  };
  frame.redraw(chart.onspan ? null : frame.span);
}

const peakOf = (series) => series.values.reduce((peak, value) => Math.max(peak, value), 0);

export function drawScore(element, chart) {
  const peak = peakOf(chart.score);
  const yaxis =
    peak > LOGARITHMIC_ABOVE
      ? { type: "log", range: [-1, Math.log10(peak) + 0.1], tickmode: "linear", dtick: 1 }
      : { type: "linear", range: [0, Math.max(peak, 1.2) * 1.05] };
  const dashed = { color: colour("alarm"), width: 1, dash: "dash" };
  const threshold = { type: "line", xref: "paper", yref: "y2", x0: 0, x1: 1, y0: 1, y1: 1 };
  const score = line("score", chart.score, chart, { color: colour("accent") });
  plot(element, chart, [score], yaxis, [{ ...threshold, line: dashed }]);
}

export function drawComparison(element, chart) {
  plot(element, chart, [
    line("expected", chart.expected, chart, { color: colour("expected") }),
    line("actual", chart.actual, chart, { color: colour("accent") }),
  ]);
}

/** A small picture of the score. Its scale is the same for every machine: 1 is halfway up. */
export function sparkline({ span, score, bands }, commonSpan) {
  const [first, last] = commonSpan ?? span;
  const [width, height] = [300, 44];
  const x = (time) => ((time - first) / (last - first)) * width;
  const y = (value) => height / (1 + value);
  const path = score.values.map((value, index) => {
    const verb = score.values[index - 1] == null ? "M" : "L";
    return value == null ? "" : `${verb}${x(score.times[index])} ${y(value)}`;
  });
  const band = (kind, [start, end]) =>
    svg("rect", { class: kind, x: x(start), width: Math.max(x(end) - x(start), 1), height });
  return svg(
    "svg",
    { class: "sparkline", viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
    svg("title", {}, "Score over time"),
    Object.keys(BANDS).flatMap((kind) => bands[kind].map((each) => band(kind, each))),
    last > span[1] && band("outages", [span[1], last]),
    svg("line", { x2: width, y1: y(1), y2: y(1) }),
    svg("path", { d: path.join("") }),
  );
}
