// Every machine, worst first.
import { get } from "./api.js";
import { html, update } from "./dom.js";
import { fold, hasWords } from "./search.js";
import {
  STATES,
  alarmStories,
  badge,
  machineLink,
  remarks,
  score,
  stateLabel,
  stateOf,
  timeInAlarm,
} from "./words.js";

const ROWS_A_PAGE = 100;
const FEWEST_IN_A_GROUP = 3;
const NAMES_LISTED = 12;
const RANKS = Object.keys(STATES);
const byName = new Intl.Collator([], { numeric: true }).compare;

// Outside the view, so that coming back from a machine finds the list as it was left.
const filter = { text: "", state: null, rows: ROWS_A_PAGE };

function worstFirst(a, b) {
  // Below the threshold scores are noise, and ranking by them would shuffle the rows at each poll.
  const excess = (machine) => Math.max(machine.score ?? 0, 1);
  const ranks = RANKS.indexOf(stateOf(a)) - RANKS.indexOf(stateOf(b));
  const answered = (m) => m.open_events.every((event) => event.acknowledged || event.shelved);
  return (
    ranks || answered(a) - answered(b) || excess(b) - excess(a) || byName(a.machine, b.machine)
  );
}

function story(machine) {
  const length = machine.alarm ? `${timeInAlarm(machine)}: ` : "";
  return length + [...alarmStories(machine), ...remarks(machine)].join("; ");
}

function matches(machine, pastFaults) {
  if (filter.state && !STATES[filter.state].holds(machine)) return false;
  if (!filter.text) return true;
  const states = Object.values(STATES).filter(({ holds }) => holds(machine));
  const faults = pastFaults.filter((event) => event.machine === machine.machine);
  const texts = [
    ...[machine.machine, stateLabel(machine), machine.alarm && "alarm", story(machine)],
    machine.fitness,
    ...Object.values(machine.labels),
    ...states.map(({ label }) => label),
    ...faults.map(({ verdict }) => verdict.name),
  ];
  return hasWords(texts.filter(Boolean).join(" "), filter.text);
}

function row(machine) {
  const { tone } = STATES[stateOf(machine)];
  const fill = `--fill: ${(100 * (machine.score ?? 0)) / (1 + (machine.score ?? 0))}%`;
  const review = machine.fitness === "review" && badge("idle review", "review");
  const gauge = html("span", { class: "bar gauge", style: fill });
  return html(
    "tr",
    { "data-key": machine.machine, class: tone },
    html("th", { scope: "row" }, machineLink(machine.machine)),
    html("td", {}, badge(tone, stateLabel(machine)), " ", review),
    html("td", { class: "score" }, gauge, score(machine.score)),
    html("td", { class: "story" }, story(machine)),
  );
}

const andMore = (all) => all.length > NAMES_LISTED && ` and ${all.length - NAMES_LISTED} more`;

/** Alarms that began in the same sensors within an hour are likely to have one cause. */
function groupNotices(machines) {
  const groups = new Map();
  for (const { machine, open_events: events } of machines) {
    for (const { group, top_sensor: sensor } of events) {
      groups.set(group, groups.get(group) ?? { sensor, names: [] });
      groups.get(group).names.push(machine);
    }
  }
  const notice = ({ sensor, names }) => {
    const links = names
      .sort(byName)
      .slice(0, NAMES_LISTED)
      .flatMap((name) => [" ", machineLink(name)]);
    const headline = html("strong", {}, `${names.length} machines deviate together in ${sensor}.`);
    return html(
      "p",
      { class: "card group" },
      headline,
      " Look for one cause:",
      links,
      andMore(names),
    );
  };
  return [...groups.values()].filter(({ names }) => names.length >= FEWEST_IN_A_GROUP).map(notice);
}

function strangersNotice({ unknown_machines: strangers }) {
  const named = Object.entries(strangers).map(([name, count]) => `${name} (${count})`);
  const headline = html("strong", {}, "Readings were refused for machines that are not watched: ");
  const list = named.slice(0, NAMES_LISTED).join(", ");
  return named.length > 0 && html("p", { class: "card note" }, headline, list, andMore(named));
}

/** Under Kafka, a replica cannot tell the machines of the others from those that never sent. */
function elsewhereNotice({ unassigned_machines: unassigned }, machines) {
  const listed = new Set(machines.map(({ machine }) => machine));
  const names = unassigned.filter((name) => !listed.has(name)).sort(byName);
  const headline = html("strong", {}, "On another replica, or never heard from: ");
  const list = names.slice(0, NAMES_LISTED).join(", ");
  return names.length > 0 && html("p", { class: "card note" }, headline, list, andMore(names));
}

export function fleetView() {
  let machines = [];
  let pastFaults;
  const notices = html("div");
  const tiles = html("div", { class: "tiles" });
  const rows = html("tbody");
  const footer = html("p", { class: "muted controls" });
  const headings = ["Machine", "State", "Score", "What is going on"];
  const search = html("input", {
    type: "search",
    value: filter.text,
    placeholder: "Machine, sensor, state or fault",
    "aria-label": "Search",
    oninput: () => refilter({ text: search.value }),
    onkeydown: ({ key }) => {
      if (key !== "Enter") return;
      const typed = search.value.trim();
      const names = machines.map(({ machine }) => machine);
      const exact = names.find((n) => n === typed) ?? names.find((n) => fold(n) === fold(typed));
      (exact ? machineLink(exact) : rows.querySelector("a"))?.click();
    },
  });

  function refilter(change) {
    Object.assign(filter, { rows: ROWS_A_PAGE }, change);
    drawList();
  }

  function tile([state, { label, tone, holds }]) {
    const count = machines.filter(holds).length;
    const pressed = filter.state === state;
    const onclick = () => refilter({ state: pressed ? null : state });
    const looks = { class: `tile ${count ? tone : "idle"}`, "aria-pressed": String(pressed) };
    return html("button", { ...looks, onclick }, html("strong", {}, count), " ", label);
  }

  async function load() {
    // Verdicts are few and seldom given, so they are fetched once.
    pastFaults ??= await get("events?verdict=fault&limit=1000");
    return get("machines");
  }

  function draw(latest, status) {
    machines = latest.sort(worstFirst);
    const unwatched = [strangersNotice(status), elsewhereNotice(status, machines)];
    update(notices, groupNotices(machines), ...unwatched);
    drawList();
  }

  function drawList() {
    const found = machines.filter((machine) => matches(machine, pastFaults ?? []));
    const shown = found.slice(0, filter.rows);
    const showMore = () => refilter({ rows: filter.rows + 2 * ROWS_A_PAGE });
    update(tiles, Object.entries(STATES).map(tile));
    update(rows, shown.map(row));
    update(
      footer,
      machines.length
        ? `${shown.length} of ${machines.length} shown`
        : "No machine is watched yet.",
      found.length > shown.length && html("button", { onclick: showMore }, "Show more"),
    );
  }

  const head = html(
    "thead",
    {},
    html(
      "tr",
      {},
      headings.map((text) => html("th", {}, text)),
    ),
  );
  const table = html("table", { class: "fleet" }, head, rows);
  const list = html("section", { class: "card" }, search, table, footer);
  const element = html("div", {}, html("h1", {}, "Fleet"), tiles, notices, list);
  return { title: "Fleet", element, load, draw };
}
