// The arithmetic of the cell that was clicked. It follows the input as that changes.

import { ask, coalesced, stored } from "./api.js";
import { $, el, written } from "./dom.js";
import { locate } from "./layers.js";
import { closeUp, pin } from "./marks.js";
import { grid, labelled, sign } from "./numbers.js";
import { isOff, net, on, placeOf, scene, toggleChannel } from "./state.js";

const panel = $("#inspector");
const heading = el("h3", { ariaLive: "polite" });
const sentence = el("p", { className: "note" });
const body = el("div", { className: "working" });
const switcher = el("button", {
  id: "switch",
  className: "live",
  onclick: () => toggleChannel(cell[0], cell[1]),
});
let cell = null;
let chosenTerm = null;
let needsRoom = false;

// One column of a bar chart, which rises or falls from the middle.
function bar(term, limit, tag, properties) {
  const fill = el("i", { className: term.value < 0 ? "below" : "above" });
  fill.style.height = `${(50 * Math.abs(term.value)) / (limit || 1)}%`;
  const factors =
    "weight" in term ? [written(term.input, 2), `× ${written(term.weight, 2)}`] : [];
  const node = el(
    tag,
    { className: "term", ...properties },
    el("span", { className: "track" }, fill),
    el("b", {}, written(term.value)),
    ...factors.map((text) => el("small", {}, text)),
    el("small", {}, term.label),
  );
  node.dataset.value = term.value;
  return node;
}

function sum(terms) {
  const limit = Math.max(...terms.map((term) => Math.abs(term.value)));
  const product = el("div", { className: "formula" });
  const choose = (at) => {
    const term = terms[(chosenTerm = at)];
    const result = terms.length > 1 ? [sign("="), labelled(term.label, term.value)] : [];
    product.replaceChildren(
      grid("window", term.window),
      sign("×"),
      grid("kernel", term.kernel),
      ...result,
    );
    bars.forEach((node, other) => node.classList.toggle("chosen", other === at));
  };
  const bars = terms.map((term, at) => {
    const show = () => choose(at);
    return term.window
      ? bar(term, limit, "button", { onclick: show, onpointerenter: show })
      : bar(term, limit, "div");
  });
  const chart = el("div", { className: "terms" }, ...bars);
  if (!terms[0].window) return { chart };
  const sizes = terms.map((term) => (term.window ? Math.abs(term.value) : -1));
  choose(terms[chosenTerm]?.window ? chosenTerm : sizes.indexOf(Math.max(...sizes)));
  return { product, chart };
}

function powers(shares) {
  const terms = shares.map(({ unit, power }) => ({
    label: `class ${net.classes[unit] ?? unit}`,
    value: power,
  }));
  return el("div", { className: "terms" }, ...terms.map((term) => bar(term, 1, "div")));
}

function working({ cell, terms, window, winner, formula, shares, value }) {
  const { product, chart } = terms ? sum(terms) : {};
  const drawing = product ?? (window && grid("window", window, winner));
  const parts = formula.map((part) =>
    typeof part === "string" ? sign(part) : labelled(part.label, part.value),
  );
  const isOneTerm = terms?.length === 1; // which needs no sum, and no chart
  const steps = isOneTerm || !parts.length ? [] : [...parts, sign("=")];
  const link = drawing && sign(chart && !isOneTerm ? "…" : "→");
  const result = el(
    "div",
    { className: "formula" },
    link,
    ...steps,
    labelled("this cell", value, "result"),
  );
  const line = el("div", { className: "line" }, closeUp(cell), drawing, result);
  return [line, !isOneTerm && chart, shares && powers(shares)].filter(Boolean);
}

function show(explanation) {
  const [at, channel] = explanation.cell;
  const layer = net.layers[at];
  heading.replaceChildren(layer.type, " ", el("small", {}, placeOf(explanation.cell)));
  const isOther = String(explanation.cell) !== String(cell);
  sentence.textContent =
    explanation.sentence +
    (isOther ? " A saved page keeps only the strongest cells, so this is the nearest." : "");
  switcher.textContent = isOff(at, channel) ? "Switch on" : "Switch off";
  switcher.hidden = at === net.layers.length - 1;
  body.replaceChildren(...working(explanation));
  panel.hidden = false;
  pin(explanation);
  if (needsRoom) locate(explanation.cell)?.canvas.scrollIntoView({ block: "nearest" });
  needsRoom = false;
}

const refresh = coalesced(async () => {
  const explanation = cell && (await ask("cell", { scene, cell }));
  if (cell && explanation) show(explanation);
});

function close() {
  cell = null;
  panel.hidden = true;
  pin(null);
}

export function startInspector() {
  const closer = el("button", { onclick: close, ariaLabel: "Close" }, "✕");
  panel.append(
    el("div", { className: "top" }, heading, !stored && switcher, closer),
    sentence,
    body,
  );
  on("pick", (picked) => {
    [cell, chosenTerm, needsRoom] = [picked, null, true];
    refresh();
  });
  on("view", refresh);
  on("theme", refresh);
  document.addEventListener("keydown", (event) => event.key === "Escape" && close());
}
