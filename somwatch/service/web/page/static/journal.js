// The whole fleet's events, with filters and totals.
import { choice } from "./actions.js";
import { get, query } from "./api.js";
import { html, update } from "./dom.js";
import { eventList } from "./events.js";
import { duration, machineLink } from "./words.js";

const EVENTS_A_PAGE = 30;
const MACHINES_NAMED = 5;
const CHOICES = {
  open: ["State", ["true", "Still open"]],
  severity: ["Severity", ["critical", "Critical"], ["warning", "Warning"]],
  verdict: [
    "Verdict",
    ["none", "None yet"],
    ["fault", "Fault"],
    ["sensor", "Sensor"],
    ["normal", "Normal"],
  ],
};

// Outside the view, so that coming back from a machine finds the filters as they were left.
const filters = {};

/** Both dates are whole days on the browser's clock. */
function selection() {
  const midnight = (date, daysOn) => {
    const time = new Date(`${date}T00:00`);
    return time.setDate(time.getDate() + daysOn) > 0 && time.toISOString();
  };
  return { ...filters, from: midnight(filters.from, 0), to: midnight(filters.to, 1) };
}

function describeTotals({ events, open, severity, verdict, machines, seconds_in_alarm: seconds }) {
  const tiles = [
    [events, events === 1 ? "Event" : "Events", "idle"],
    [open, "Still open", "alarm"],
    [severity.critical, "Critical", "alarm"],
    [verdict.none, "No verdict", "warning"],
    [verdict.fault, "Faults", "ok"],
    [duration(seconds), "In alarm", "idle"],
  ];
  const tile = ([count, label, tone]) =>
    html(
      "div",
      { class: `tile card ${count ? tone : "idle"}` },
      html("strong", {}, count),
      " ",
      label,
    );
  const most = Object.entries(machines).sort(([, a], [, b]) => b - a);
  const named = most
    .slice(0, MACHINES_NAMED)
    .flatMap(([name, count]) => [" ", machineLink(name), ` (${count})`]);
  return [
    html("div", { class: "tiles" }, tiles.map(tile)),
    most.length > 1 &&
      html("p", { class: "muted" }, `On ${most.length} machines. The most:`, named),
  ];
}

export function journalView(refresh) {
  const events = eventList(selection, EVENTS_A_PAGE, refresh, { namesMachines: true });
  const [totals, machines] = [html("div"), html("datalist", { id: "machines" })];
  const labelled = (label, control) => {
    control.value = filters[control.name] ?? "";
    control.onchange = () => {
      filters[control.name] = control.value.trim();
      refresh();
    };
    return html("label", {}, html("span", { class: "muted" }, label), control);
  };
  const controls = html(
    "div",
    { class: "filters" },
    labelled("Machine", html("input", { name: "machine", list: "machines", placeholder: "Any" })),
    labelled("Sensor", html("input", { name: "sensor", placeholder: "Any" })),
    labelled("From", html("input", { name: "from", type: "date" })),
    labelled("To", html("input", { name: "to", type: "date" })),
    Object.entries(CHOICES).map(([name, [label, ...options]]) =>
      labelled(label, choice(name, label, [["", "Any"], ...options])),
    ),
  );

  function draw([listed, sums]) {
    events.draw(listed);
    update(totals, describeTotals(sums));
    if (!machines.children.length) {
      update(
        machines,
        Object.keys(sums.machines).map((value) => html("option", { value })),
      );
    }
  }

  const list = html("section", { class: "card" }, controls, machines, events.element);
  return {
    title: "Events",
    element: html("div", {}, html("h1", {}, "Events"), totals, list),
    load: () => Promise.all([events.load(), get(`events/totals?${query(selection())}`)]),
    draw,
  };
}
