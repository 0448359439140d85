// Draws the report's pictures from the data in their elements.
import { bandKeys, drawComparison, drawScore, sparkline } from "./charts.js";
import { comparedAtlas, componentPlane } from "./maps.js";

function forEach(kind, draw) {
  for (const element of document.querySelectorAll(`[data-${kind}]`)) {
    draw(element, JSON.parse(element.dataset[kind]));
  }
}

function drawCharts() {
  forEach("score", drawScore);
  forEach("comparison", drawComparison);
}

let unfolded = [];

/** Paper is light, of a known width, and cannot be unfolded. */
function setPaper(isPaper) {
  if (isPaper === document.documentElement.classList.contains("paper")) return;
  document.documentElement.classList.toggle("paper", isPaper);
  if (isPaper) unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const fold of unfolded) fold.open = isPaper;
  drawCharts();
}

for (const element of document.querySelectorAll(".band-keys")) element.replaceWith(bandKeys());
forEach("atlas", (element, atlas) => element.append(comparedAtlas(atlas)));
forEach("plane", (element, plane) => element.append(componentPlane(plane)));
forEach("sparkline", (element, drawn) => element.append(sparkline(...drawn)));
drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
matchMedia("print").addEventListener("change", ({ matches }) => setPaper(matches));
addEventListener("beforeprint", () => setPaper(true));
addEventListener("afterprint", () => setPaper(false));
