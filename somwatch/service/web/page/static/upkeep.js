// What a mechanic's work asks of the watch: maintenance, a muted sensor, and a new baseline.
import { actions, choice, durationField, field, noteField } from "./actions.js";
import { act, effectOf, query } from "./api.js";
import { html, update } from "./dom.js";
import { moment } from "./words.js";

export function upkeepForms(path, refresh) {
  const element = html("div", { class: "upkeep" });
  const doing = actions(element, () => draw(latest), refresh);
  let latest;

  const part = (key, ...content) =>
    html("div", { "data-key": key, tabindex: -1 }, ...content, doing.message(key));
  const entry = (key, text, control) =>
    html("p", { "data-key": key, class: "controls" }, html("span", {}, text), control);
  const remove = (what, fields = {}) => act("DELETE", `${path}/${what}?${query(fields)}`);
  const sensorNames = (machine) => machine.charted_sensors.map((name) => [name, name]);

  function maintenance({ maintenance: windows, status }) {
    const key = "maintenance";
    const isOn = status === "maintenance";
    const describe = ({ start, end, note }, place) => {
      const label = isOn && !place ? "End maintenance" : "Cancel this window";
      const stop = doing.button(key, label, () => remove(key, { start }));
      return entry(
        start + end,
        `Not scored from ${moment(start)} until ${moment(end)}. ${note}`,
        stop,
      );
    };
    const onsubmit = doing.submitter(key, (body) => act("POST", `${path}/${key}`, body));
    const fields = [durationField(), noteField("Reason"), html("button", {}, "Start maintenance")];
    const start = html("form", { "data-key": "start", class: "controls", onsubmit }, fields);
    const inOrder = windows.toSorted((a, b) => Date.parse(a.start) - Date.parse(b.start));
    return part(key, inOrder.map(describe), !isOn && start);
  }

  function muting(machine) {
    const [key, label] = ["mute", "Mute a sensor"];
    const describe = ({ name, muted_until: until }) => {
      const unmute = doing.button(key, "Unmute", () => remove(key, { sensor: name }));
      return entry(`muted ${name}`, `${name} is muted until ${moment(until)}.`, unmute);
    };
    const fields = [
      choice("sensor", "Sensor to mute", sensorNames(machine)),
      durationField(),
      noteField(),
    ];
    const hint = "It raises no alarm meanwhile. The other sensors are still watched.";
    return part(
      key,
      machine.sensors.filter((sensor) => sensor.muted_until).map(describe),
      html("div", { "data-key": "opener", class: "controls" }, doing.opener(key, label)),
      doing.form(key, label, fields, hint, (body) => act("POST", `${path}/${key}`, body)),
    );
  }

  function rebaselining(machine) {
    const [key, label] = ["rebaseline", "Rebaseline"];
    const describe = ({ since, sensors, time, note }, place, all) => {
      const text = `New normal for ${sensors?.join(", ") || "all sensors"}, from ${moment(since)}. ${note ?? ""}`;
      const isLast = place === all.length - 1;
      const undo = (force) => remove(key, { force });
      return entry(time, text, isLast && doing.button(key, "Undo rebaseline", undo));
    };
    const send = ({ since, sensor, note }, force) => {
      const body = { since: new Date(since).toISOString(), sensors: sensor && [sensor], note };
      return act("POST", `${path}/${key}`, { ...body, force }).then(effectOf);
    };
    const fields = [
      choice("sensor", "Sensor to rebaseline", [["", "All sensors"], ...sensorNames(machine)]),
      field("since", "Since", { type: "datetime-local", required: true }),
      noteField(),
    ];
    const hint =
      "After an overhaul or a new probe: what came since this time replaces the old normal.";
    return part(
      key,
      machine.rebaselines.map(describe),
      html("div", { "data-key": "opener", class: "controls" }, doing.opener(key, label)),
      doing.form(key, label, fields, hint, send),
    );
  }

  function draw(machine) {
    latest = machine;
    update(element, maintenance(machine), muting(machine), rebaselining(machine));
  }

  return { element, draw };
}
