// Shows the view that the address names, keeps it fresh, and says so when it cannot.
import { Refusal, get } from "./api.js";
import { html, update } from "./dom.js";
import { fleetView } from "./fleet.js";
import { journalView } from "./journal.js";
import { machineView } from "./machine.js";
import { askForToken, tokenFor } from "./token.js";
import { watchView } from "./watch.js";
import { duration, moment } from "./words.js";

const POLL_MS = 2000;
const LONGEST_REST_MS = 10000;
const REST_OVER_WORK = 10;
const main = document.getElementById("view");

let view, answeredAt, timer;
let latestPoll = 0;

/** By title: how far each list was scrolled when it was left, and which link was followed. */
const places = new Map();

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a bare %
  }
}

function viewInAddress() {
  const [, name, search] = location.hash.match(/^#\/machine\/([^?]+)(.*)/) ?? [];
  if (name)
    return machineView(decoded(name), Object.fromEntries(new URLSearchParams(search)), poll);
  const list = ({ "#/events": journalView, "#/watch": watchView }[location.hash] ?? fleetView)(
    poll,
  );
  return { ...list, isList: true };
}

function openView() {
  if (view?.isList) {
    places.set(view.title, { top: scrollY, link: document.activeElement.getAttribute("href") });
  }
  view?.close?.();
  view = viewInAddress();
  answeredAt = null;
  main.replaceChildren(view.element);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  document.title = `${view.title} · somwatch`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = view.isList && link.text === view.title ? "page" : null;
  }
  poll();
}

function goBackToPlace() {
  const place = view.isList && places.get(view.title);
  if (!place) return;
  scrollTo(0, place.top);
  main.querySelector(`a[href="${CSS.escape(place.link)}"]`)?.focus({ preventScroll: true });
}

async function poll() {
  const thisPoll = ++latestPoll;
  const began = Date.now();
  clearTimeout(timer);
  const outcome = await Promise.all([view.load(), get("status")]).catch((error) => error);
  if (thisPoll !== latestPoll) return;
  // An open page must not take much of the core that scores a large fleet.
  const took = outcome instanceof Error ? 0 : Date.now() - began;
  const rest = Math.min(Math.max(POLL_MS, REST_OVER_WORK * took), LONGEST_REST_MS);
  if (!outcome.wantsToken && !document.hidden) timer = setTimeout(poll, rest);
  if (outcome instanceof Error) return showFailure(outcome);
  const [data, status] = outcome;
  const isFirst = !answeredAt;
  answeredAt = Date.now();
  showConnection(
    "ok",
    "Live",
    daemonProblems(status).map((text) => banner("warning", text)),
  );
  view.draw(data, status);
  if (isFirst) goBackToPlace();
}

function daemonProblems({ problem, history_problem: history, reload_problems: reloads, sources }) {
  const down = sources.filter((source) => source.up === false);
  return [
    ...[problem, history].filter(Boolean),
    ...reloads.slice(0, 3).map((text) => `The last reload failed: ${text}`),
    ...down.map((source) => `Source ${source.name} is down. ${source.problem ?? ""}`),
  ];
}

function showFailure(error) {
  if (error.wantsToken) {
    const reason = tokenFor("read")
      ? "That token does not allow reading."
      : "Enter the read token.";
    const ask = async () => (await askForToken("read", reason)) && poll();
    const button = html("button", { onclick: ask }, "Enter token");
    showConnection("warning", "Locked", [banner("warning", "This daemon needs a token. ", button)]);
    return ask();
  }
  const refused = error instanceof Refusal;
  const age = answeredAt && ` What you see is from ${moment(answeredAt)}, and may be out of date.`;
  const text = (refused ? error.message : "The daemon does not answer.") + (age ?? "");
  const label = answeredAt ? `Stale for ${duration((Date.now() - answeredAt) / 1000)}` : "No data";
  showConnection("alarm", label, [banner("alarm", text)]);
}

const banner = (tone, ...content) => html("p", { class: `banner ${tone}` }, content);

function showConnection(tone, label, banners) {
  const light = html("span", { class: `light ${tone}` }, label);
  update(document.getElementById("connection"), light);
  update(document.getElementById("problems"), banners);
  main.classList.toggle("stale", tone !== "ok");
}

history.scrollRestoration = "manual";
addEventListener("hashchange", openView);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  // A hidden tab does not poll, so what it shows is old until the next answer.
  showConnection("idle", "Updating", []);
  poll();
});
openView();
