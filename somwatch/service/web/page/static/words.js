// How states, numbers and times are put. The phrasing of causes comes from the daemon.
import { html } from "./dom.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}

export const timeInAlarm = (machine) => duration(machine.open_events[0].seconds_in_alarm);

const CLOCK = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });
export const moment = (time) => CLOCK.format(new Date(time));

/** About four digits of `size`, so that numbers in one row line up. */
export function number(value, size = value) {
  if (value == null) return "–";
  const decimals = size ? 3 - Math.floor(Math.log10(Math.abs(size))) : 0;
  return Math.abs(decimals) > 8 ? value.toPrecision(4) : value.toFixed(Math.max(decimals, 0));
}

export const score = (value) => (value >= 100 ? number(value) : (value?.toFixed(2) ?? "–"));
export const spaced = (label) => label.replaceAll("_", " ");

export const withLocalTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, moment);

export const badge = (tone, label) => html("span", { class: `badge ${tone}` }, label);

export function machineLink(name, asked = null, text = name) {
  const search = asked ? `?${new URLSearchParams(asked)}` : "";
  return html("a", { href: `#/machine/${encodeURIComponent(name)}${search}` }, text);
}

export const SEVERITY_TONES = { critical: "alarm", warning: "caution" };
const IDLE = { off: "Off", settling: "Settling", maintenance: "Maintenance" };
const UNSEEN = { rejected: "Rejected", too_few_sensors: "Partial data", stale: "Old data" };

/** Worst first. A machine can be in several, and is normal only if it is in no other. */
export const STATES = {
  critical: { label: "Critical", tone: "alarm", holds: (m) => m.severity === "critical" },
  warning: { label: "Warning", tone: "caution", holds: (m) => m.severity === "warning" },
  no_data: { label: "No data", tone: "warning", holds: (m) => m.not_scored || !m.model_id },
  sensor: { label: "Sensor fault", tone: "warning", holds: (m) => sensorFaults(m).length > 0 },
  clocks: { label: "Clocks differ", tone: "warning", holds: (m) => m.clocks_differ != null },
  unfit: { label: "Unfit model", tone: "warning", holds: (m) => m.fitness === "reject" },
  unfamiliar: { label: "Unfamiliar", tone: "notice", holds: (m) => m.unfamiliar.length > 0 },
  normal: { label: "Normal", tone: "ok", holds: (m) => !OTHERS.some(({ holds }) => holds(m)) },
  idle: { label: "Not scored", tone: "idle", holds: (m) => m.status in IDLE },
};
const OTHERS = Object.values(STATES).filter((state) => state !== STATES.normal);

const sensorFaults = (machine) => Object.entries(machine.faulty_sensors);

export const stateOf = (machine) => Object.keys(STATES).find((key) => STATES[key].holds(machine));

export function stateLabel(machine) {
  const state = stateOf(machine);
  if (state === "idle") return IDLE[machine.status];
  return (state === "no_data" && UNSEEN[machine.not_scored?.reason]) || STATES[state].label;
}

export function resemblance({ resembles }) {
  return resembles && (resembles === "new" ? "unlike any known fault" : `resembles ${resembles}`);
}

/** The cause of each open alarm, worst first. */
export function alarmStories(machine) {
  return machine.open_events.map((event) => {
    const answer = (event.shelved && "shelved") || (event.acknowledged && "acknowledged");
    const asides = [resemblance(event), answer].filter(Boolean).join(", ");
    return asides ? `${event.summary} (${asides})` : event.summary;
  });
}

function whyUnseen({ not_scored: { reason, message }, silent_seconds: silence }) {
  if (reason !== "silent") return withLocalTimes(message).replace(/\.$/, "");
  if (silence == null) return "no reading has arrived yet";
  return `the last reading arrived ${duration(silence)} ago`;
}

function whoseClock({ sensors, seconds }) {
  const offset = `${duration(Math.abs(seconds))} ${seconds > 0 ? "behind" : "ahead of"}`;
  return `the times of ${sensors.slice(0, 3).join(", ")} are always ${offset} the others`;
}

/** What else there is to know about a machine, besides the causes of its alarms. */
export function remarks(machine) {
  const faults = sensorFaults(machine);
  return [
    machine.not_scored && whyUnseen(machine),
    machine.alarm && IDLE[machine.status]?.toLowerCase(),
    ...faults.slice(0, 3).map(([sensor, health]) => `${sensor} is ${spaced(health)}`),
    faults.length > 3 && `${faults.length - 3} more faulty sensors`,
    machine.clocks_differ && whoseClock(machine.clocks_differ),
    machine.unfamiliar.length > 0 &&
      `${machine.unfamiliar.slice(0, 3).join(", ")} outside all that it was trained on`,
    machine.fitness === "reject" && "its model may notice nothing",
    machine.problem,
    ...machine.model_objections,
  ].filter(Boolean);
}
