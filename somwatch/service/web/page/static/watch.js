// The sensors that are getting worse, soonest first.
import { LONG_TIMEOUT_MS, get } from "./api.js";
import { html, update } from "./dom.js";
import { machineLink, withLocalTimes } from "./words.js";

const HEADINGS = ["Sensor", "From expected", "Rate", "Sisters", "Outlook"];
const SOON_WEEKS = 4;

function row({ machine, name, words, weeks_left: weeks }) {
  const link = machineLink(
    machine,
    { sensor: name, last: "Quarter", difference: 1 },
    `${machine}: ${name}`,
  );
  const outlook = html(
    "span",
    { class: weeks != null && weeks < SOON_WEEKS && "warning toned" },
    withLocalTimes(words.outlook),
  );
  const cells = [link, words.deviation, words.rate, words.sisters || null, outlook];
  const cell = (content, column) => html("td", { "data-heading": HEADINGS[column] }, content);
  return html("tr", { "data-key": `${machine}\n${name}` }, cells.map(cell));
}

export function watchView() {
  const list = html("div", {}, html("p", { class: "muted" }, "Looking through the history…"));
  const caption = html(
    "p",
    { class: "muted" },
    "Sensors that have been drifting steadily from what is expected of them, soonest first. " +
      "The dates assume that the rate holds: wear that speeds up gets there sooner.",
  );

  function draw(trends) {
    const head = html(
      "thead",
      {},
      html(
        "tr",
        {},
        HEADINGS.map((text) => html("th", {}, text)),
      ),
    );
    const table = html("table", { class: "stacks" }, head, html("tbody", {}, trends.map(row)));
    update(
      list,
      trends.length ? table : html("p", {}, "No sensor shows a trend in the history so far."),
    );
  }

  const card = html("section", { class: "card watch" }, caption, list);
  const element = html("div", {}, html("h1", {}, "Watch list"), card);
  return { title: "Watch list", element, load: () => get("trends", LONG_TIMEOUT_MS), draw };
}
