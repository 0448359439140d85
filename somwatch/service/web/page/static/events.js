// Lists of events, and what can be said of each: acknowledge, shelve, or a verdict.
import { actions, durationField, field, noteField } from "./actions.js";
import { act, effectOf, get, query } from "./api.js";
import { html, update } from "./dom.js";
import {
  SEVERITY_TONES,
  badge,
  duration,
  machineLink,
  moment,
  resemblance,
  score,
} from "./words.js";

const VERDICTS = {
  normal: { label: "Normal", tone: "ok", effect: "This machine's model learns the pattern." },
  fault: { label: "Fault", tone: "alarm", effect: "With a name, it is recognized next time." },
  sensor: { label: "Sensor", tone: "warning", effect: "A bad instrument. Retraining skips it." },
};
const UNTIL_WORSE = "No more notifications, unless it turns critical or spreads.";

async function download({ id, machine, start }) {
  const response = await act("GET", `events/${id}/readings`);
  const href = URL.createObjectURL(await response.blob());
  const name = `${machine} ${start.replaceAll(":", "")}.csv`;
  html("a", { href, download: name.replace(/[\s/\\]+/g, "_") }).click();
  URL.revokeObjectURL(href);
}

/** `selection` gives the filters of the API. */
export function eventList(selection, pageSize, refresh, { namesMachines = false } = {}) {
  const element = html("div", { class: "events" });
  const doing = actions(element, () => draw(latest), refresh);
  let limit = pageSize;
  let latest = [[], []];

  function silencing({ id, end, acknowledged, shelved }) {
    const undo = (label, what) =>
      doing.button(id, label, () => act("DELETE", `events/${id}/${what}`));
    if (end) return [];
    return [
      acknowledged ? undo("Unacknowledge", "acknowledge") : doing.opener(id, "Acknowledge"),
      shelved ? undo("Unshelve", "shelve") : doing.opener(id, "Shelve"),
    ];
  }

  function judging({ id, verdict }) {
    if (!verdict) return Object.values(VERDICTS).map(({ label }) => doing.opener(id, label));
    const { label, tone } = VERDICTS[verdict.verdict];
    const undo = doing.button(id, "Undo", (force) =>
      act("DELETE", `events/${id}/verdict${force ? "?force=true" : ""}`),
    );
    return [badge(`${tone} given`, verdict.name ? `${label}: ${verdict.name}` : label), undo];
  }

  function forms({ id, verdict: given }) {
    const post = (what) => (body) => act("POST", `events/${id}/${what}`, body);
    const judge = ([verdict, { label, effect }]) => {
      const name = verdict === "fault" && field("name", "Name of the fault", { list: "faults" });
      const send = (body, force) => post("verdict")({ verdict, ...body, force }).then(effectOf);
      return doing.form(id, label, [name, field("note", "Note")], effect, send);
    };
    return [
      doing.form(id, "Acknowledge", [noteField()], UNTIL_WORSE, post("acknowledge")),
      doing.form(id, "Shelve", [durationField(), noteField()], UNTIL_WORSE, post("shelve")),
      ...(given ? [] : Object.entries(VERDICTS).map(judge)),
    ];
  }

  function item(event) {
    const { id, end, acknowledged, shelved } = event;
    const facts = [
      moment(event.start),
      `${end ? "" : "open for "}${duration(event.seconds_in_alarm)}`,
      `peak ${score(event.peak_score)}`,
      event.late && "from a backlog",
      resemblance(event),
      acknowledged && `acknowledged ${moment(acknowledged.time)}`,
      shelved && `shelved until ${moment(shelved.until)}`,
    ];
    const notes = [acknowledged, shelved, event.verdict].filter((said) => said?.note);
    const tone = SEVERITY_TONES[event.severity];
    const title = namesMachines ? `${event.machine}: ${event.summary}` : event.summary;
    const save = doing.button(id, "Readings", () => download(event), { closes: false });
    return html(
      "article",
      { "data-key": id, tabindex: -1 },
      html(
        "div",
        {},
        badge(end ? "idle" : tone, event.severity),
        " ",
        html(
          "strong",
          { class: !end && `${tone} toned` },
          machineLink(event.machine, { event: id }, title),
        ),
        html("div", { class: "muted" }, facts.filter(Boolean).join(" · ")),
        notes.map(({ note }) => html("q", {}, note)),
      ),
      html("div", { class: "controls" }, silencing(event), judging(event), save),
      forms(event),
      doing.message(id),
    );
  }

  function draw([events, faults]) {
    latest = [events, faults];
    const showOlder = () => {
      limit += 5 * pageSize;
      refresh();
    };
    update(
      element,
      html(
        "datalist",
        { id: "faults" },
        faults.map((value) => html("option", { value })),
      ),
      events.slice(0, limit).map(item),
      !events.length && html("p", { class: "muted" }, "No alarm to show."),
      events.length > limit && html("button", { onclick: showOlder }, "Show older"),
    );
  }

  const load = () =>
    Promise.all([get(`events?${query({ ...selection(), limit: limit + 1 })}`), get("faults")]);
  return { element, load, draw };
}
