// One machine: its state in words, history, sensors, place on the map, events and upkeep.
import { get, machinePath } from "./api.js";
import { html, update } from "./dom.js";
import { eventList } from "./events.js";
import { historyCharts } from "./history.js";
import { liveAtlas } from "./maps.js";
import { sensorTable } from "./sensors.js";
import { upkeepForms } from "./upkeep.js";
import {
  STATES,
  alarmStories,
  badge,
  moment,
  remarks,
  score,
  stateLabel,
  stateOf,
  timeInAlarm,
  withLocalTimes,
} from "./words.js";

const EVENTS_A_PAGE = 10;
const QUIET = {
  scored: "It behaves as it did in training.",
  off: "It is not scored until it runs again.",
  settling: "It has just started, and will be scored shortly.",
  maintenance: "It is not scored until the maintenance ends.",
};

function verdict(machine) {
  const headline = machine.alarm
    ? `In alarm for ${timeInAlarm(machine)} (${machine.severity})`
    : stateLabel(machine);
  const rising = machine.score > 1 && "The score is above the threshold, but not yet for long.";
  const detail = [...alarmStories(machine), ...remarks(machine)].join("; ");
  return html(
    "section",
    { class: `card conclusion ${STATES[stateOf(machine)].tone}` },
    html("h2", {}, headline),
    html("p", {}, detail || rising || QUIET[machine.status]),
  );
}

/** Whoever follows an alert's link after the alarm has ended must see which one it was. */
const pastAlarm = ({ severity, start, end, summary }) =>
  html(
    "p",
    { class: "card linked" },
    html("strong", {}, summary),
    `. This ${severity} alarm began on ${moment(start)} and ended on ${moment(end)}.`,
  );

const FITNESS_TONES = { ready: "ok", review: "warning", reject: "alarm" };

function modelFacts({ model_id: id, fitness, doubts, sensors }) {
  const shifts = sensors
    .filter((sensor) => sensor.smallest_shift != null)
    .map(({ name, unit, smallest_shift: shift }) =>
      `${name} ${+shift.toPrecision(2)} ${unit}`.trim(),
    );
  return [
    html(
      "p",
      {},
      badge(FITNESS_TONES[fitness], fitness),
      " ",
      html("span", { class: "muted" }, id),
    ),
    ...doubts.map((doubt) => html("p", { class: "note" }, withLocalTimes(doubt))),
    html("p", {}, `The smallest lasting shift that raises an alarm: ${shifts.join(", ")}.`),
  ];
}

const card = (title, ...content) =>
  html("section", { class: "card" }, html("h2", {}, title), content);

export function machineView(name, asked, refresh) {
  const path = machinePath(name);
  const [state, sensors, map, model] = [{}, {}, {}, { class: "model" }].map((a) => html("div", a));
  const caption = html("p", { class: "muted" });
  const history = historyCharts(path, asked, refresh);
  const events = eventList(() => ({ machine: name }), EVENTS_A_PAGE, refresh);
  const upkeep = upkeepForms(path, refresh);
  const watched = html(
    "div",
    { hidden: true },
    card("Score and sensors", history.element),
    html("div", { class: "pair" }, card("Now", caption, sensors), card("Map", map)),
    card("Events", events.element),
    card("Maintenance", upkeep.element),
    card("Model", model),
  );

  async function load() {
    // An event that is no longer kept is no reason to show nothing.
    const linking =
      asked.event && get(`events/${encodeURIComponent(asked.event)}`).catch(() => null);
    const machine = await get(path);
    if (!machine.model_id) return { machine };
    const [linked, atlas, listed] = await Promise.all([linking, get(`${path}/map`), events.load()]);
    const [past] = listed;
    const event = linked ?? past.find(({ id }) => id === machine.event_id) ?? past[0];
    return { machine, linked, atlas, listed, charts: await history.load(machine, event) };
  }

  function draw({ machine, linked, atlas, listed, charts }) {
    update(state, verdict(machine), linked?.end && pastAlarm(linked));
    watched.hidden = !machine.model_id;
    if (watched.hidden) return;
    const now = machine.score == null ? "No score now" : `The score is ${score(machine.score)}`;
    const last = machine.last_time ? `Last reading: ${moment(machine.last_time)}.` : "";
    update(caption, `${now}; the threshold is 1. ${last}`);
    update(sensors, sensorTable(machine, charts.sensors, history.show));
    update(map, liveAtlas(atlas));
    update(model, modelFacts(machine));
    events.draw(listed);
    upkeep.draw(machine);
    history.draw(charts, machine);
  }

  const element = html("div", {}, html("h1", {}, name), state, watched);
  return { title: name, element, load, draw, close: history.close };
}
