// Pictures of the map. A unit is a square of side 1, and colours come from the style sheet.
import { html, svg } from "./dom.js";

const modeLetter = (mode) => String.fromCharCode(65 + mode);

function grid(values, columns, low, high, describe) {
  const lowest = Math.min(...values);
  const range = Math.max(...values) - lowest || 1;
  return values.map((value, unit) => {
    const share = Math.round((100 * (value - lowest)) / range);
    const style = `fill: color-mix(in oklab, var(--${high}) ${share}%, var(--${low}))`;
    const square = { x: unit % columns, y: Math.floor(unit / columns), width: 1, height: 1 };
    return svg("rect", { ...square, style }, svg("title", {}, describe(unit)));
  });
}

function frame(label, columns, units, ...layers) {
  const viewBox = `0 0 ${columns} ${units / columns}`;
  return svg("svg", { class: "map", viewBox, role: "img", "aria-label": label }, ...layers);
}

export function componentPlane({ sensor, unit, columns, values }) {
  const describe = (index) => `${Number(values[index].toPrecision(5))} ${unit}`;
  const squares = grid(values, columns, "plane-low", "plane-high", describe);
  return frame(`Component plane of ${sensor}`, columns, values.length, squares);
}

const centre = (unit, { columns }) => [(unit % columns) + 0.5, Math.floor(unit / columns) + 0.5];

/** Circles whose areas are the counts. */
function circles(counts, kind, atlas, most = Math.max(...counts)) {
  const circle = (count, unit) => {
    const [cx, cy] = centre(unit, atlas);
    return count > 0 && svg("circle", { cx, cy, r: 0.05 + 0.3 * Math.sqrt(count / most) });
  };
  return svg("g", { class: kind }, counts.map(circle));
}

function modeBorders({ unit_modes: modes, columns }) {
  const edges = modes.map((mode, unit) => {
    const [x, y] = [unit % columns, Math.floor(unit / columns)];
    const left = x > 0 && modes[unit - 1] !== mode ? `M${x} ${y}v1` : "";
    return left + (y > 0 && modes[unit - columns] !== mode ? `M${x} ${y}h1` : "");
  });
  return svg("path", { class: "borders", d: edges.join("") });
}

/** Each mode's letter goes on the member nearest to its middle. */
function modeLabels(atlas) {
  const size = atlas.columns / 15;
  return atlas.modes.map((_, mode) => {
    const members = atlas.unit_modes.flatMap((m, unit) => (m === mode ? [centre(unit, atlas)] : []));
    const spread = ([x, y]) => members.reduce((sum, [u, v]) => sum + Math.hypot(u - x, v - y), 0);
    const [x, y] = members.reduce((best, each) => (spread(each) < spread(best) ? each : best));
    return svg("text", { x, y, "font-size": size, "stroke-width": size / 3 }, modeLetter(mode));
  });
}

function trail(atlas) {
  const points = atlas.trail.map((unit) => centre(unit, atlas));
  const legs = points.slice(1).map(([x2, y2], leg) => {
    const [x1, y1] = points[leg];
    return svg("line", { x1, y1, x2, y2, opacity: ((leg + 2) / points.length) ** 1.5 });
  });
  const [cx, cy] = points.at(-1);
  return svg("g", { class: "trail" }, legs, svg("circle", { cx, cy, r: atlas.columns / 45 }));
}

function uMatrix(label, atlas, layers, travelled) {
  const describe = (unit) => {
    const visits = atlas.visits.length ? `, ${atlas.visits[unit]} here` : "";
    return `Mode ${modeLetter(atlas.unit_modes[unit])}: ${atlas.hits[unit]} in training${visits}`;
  };
  const squares = grid(atlas.u_matrix, atlas.columns, "map-near", "map-far", describe);
  const parts = [squares, modeBorders(atlas), ...layers, modeLabels(atlas), travelled];
  return frame(label, atlas.columns, atlas.hits.length, ...parts);
}

const key = (kind, text) => html("span", { class: `key dot ${kind}` }, text);
const figure = (picture, ...keys) =>
  html("figure", {}, picture, html("figcaption", { class: "muted legend" }, keys));

function modeList(atlas) {
  const item = ({ share, summary }, mode) =>
    html(
      "li",
      {},
      html("strong", {}, `Mode ${modeLetter(mode)}`),
      html("span", { class: "muted" }, ` ${Math.round(100 * share)}% of training`),
      html("br"),
      summary,
    );
  return html("ul", { class: "modes" }, atlas.modes.map(item));
}

/** The training hits with the machine's trail on top, for the live page. */
export function liveAtlas(atlas) {
  const hits = [circles(atlas.hits, "hits", atlas)];
  const picture = uMatrix("The machine's trail", atlas, hits, atlas.trail.length > 0 && trail(atlas));
  const keys = [key("hits", "training"), key("trail", "now, and its trail")];
  return html("div", { class: "atlas" }, figure(picture, ...keys), modeList(atlas));
}

/** Training beside the data, for the report. */
export function comparedAtlas(atlas) {
  const trained = uMatrix("U-matrix with hits", atlas, [circles(atlas.hits, "hits", atlas)]);
  const ridges = html("span", { class: "key dot ridge" }, "far from its neighbours");
  const figures = [figure(trained, key("hits", "training"), ridges)];
  if (atlas.trail.length) {
    const visits = circles(atlas.visits, "visits", atlas);
    const alarms = circles(atlas.alarm_visits, "alarm-visits", atlas, Math.max(...atlas.visits));
    const path = uMatrix("The machine's path", atlas, [visits, alarms], trail(atlas));
    const keys = [key("visits", "this data"), key("alarm-visits", "in alarm")];
    figures.push(figure(path, ...keys, key("trail", "last moves")));
  }
  return html("div", { class: "atlas" }, figures, modeList(atlas));
}
