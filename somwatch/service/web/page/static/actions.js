// What the user is doing in one part of the page: the form that is open, and how things went.
import { html } from "./dom.js";

const DURATIONS = {
  "1h": "1 hour",
  "4h": "4 hours",
  "8h": "8 hours",
  "1d": "1 day",
  "7d": "1 week",
};

// The second click of a double click would land on whatever the first one has put there.
addEventListener(
  "click",
  (click) => {
    if (click.detail < 2 || !click.target.closest(".controls button")) return;
    click.preventDefault();
    click.stopPropagation();
  },
  { capture: true },
);

export const field = (name, label, more = {}) =>
  html("input", { "data-key": name, name, placeholder: label, "aria-label": label, ...more });

export const choice = (name, label, options, more = {}) =>
  html(
    "select",
    { "data-key": name, name, "aria-label": label, ...more },
    options.map(([value, text]) => html("option", { value }, text)),
  );

export const durationField = () => choice("duration", "Duration", Object.entries(DURATIONS));
export const noteField = (label = "Note") => field("note", label, { maxlength: 200 });

/** Each thing that can be acted on is an element in `root`, with its key as `data-key`. */
export function actions(root, redraw, refresh) {
  let opened = {};
  let outcome = {};
  let busy = false;

  const find = (key) => root.querySelector(`[data-key="${CSS.escape(key)}"]`);

  /** `work` may return a sentence to show, and is called again with true if the user insists. */
  async function run(key, work, { closes = true } = {}) {
    if (busy) return;
    [busy, outcome] = [true, {}];
    redraw();
    try {
      const text = await work();
      if (closes) await refresh();
      if (closes && opened.key === key) opened = {};
      outcome = { key, text: typeof text === "string" && text };
    } catch (error) {
      const insist = error.needsForce && (() => run(key, () => work(true)));
      outcome = { key, text: error.message, failed: true, insist };
    }
    busy = false;
    redraw();
    // Not on a button, or a second Enter would undo what the first has done.
    if (closes && !outcome.failed) find(key)?.focus({ preventScroll: true });
  }

  function open(change) {
    [opened, outcome] = [change, {}];
    redraw();
  }

  const isOpen = (key, label) => opened.key === key && opened.label === label;

  function opener(key, label) {
    const onclick = () => {
      open({ key, label });
      find(key).querySelector("form :is(input, select)")?.focus();
    };
    const pressed = String(isOpen(key, label));
    return html("button", { "data-key": label, onclick, "aria-pressed": pressed }, label);
  }

  function button(key, label, work, options) {
    const onclick = () => run(key, work, options);
    return html("button", { "data-key": label, onclick, disabled: busy }, label);
  }

  /** `send` is given the fields that are filled in. */
  function submitter(key, send) {
    return (submission) => {
      submission.preventDefault();
      const filled = [...new FormData(submission.target)].filter(([, text]) => text.trim());
      run(key, (force) => send(Object.fromEntries(filled), force));
    };
  }

  const form = (key, label, fields, hint, send) =>
    isOpen(key, label) &&
    html(
      "form",
      { "data-key": `form ${label}`, class: "controls", onsubmit: submitter(key, send) },
      fields,
      html("button", { class: "primary", disabled: busy }, "Confirm"),
      html("button", { type: "button", onclick: () => open({}) }, "Cancel"),
      html("span", { class: "muted" }, hint),
    );

  function message(key) {
    if (outcome.key !== key || !outcome.text) return null;
    const { text, failed, insist } = outcome;
    const looks = failed ? { class: "error controls", role: "alert" } : { role: "status" };
    const anyway = insist && html("button", { onclick: insist }, "Do it anyway");
    return html("p", { "data-key": "message", ...looks }, text, anyway);
  }

  return { opener, button, submitter, form, message };
}
