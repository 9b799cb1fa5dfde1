// Numbers as the inspector and the playground show them.

import { el, written } from "./dom.js";
import { tint } from "./paint.js";

export function labelled(label, value, className = "") {
  const node = el("div", { className: `number ${className}` }, el("b", {}, written(value)), el("small", {}, label));
  node.dataset.value = value;
  return node;
}

export const sign = (text) => el("span", { className: "sign" }, text);

// A table of numbers, each on its colour. `winner` is the place of one to mark.
export function grid(label, table, winner = -1) {
  const values = table.flat();
  const limit = Math.max(...values.map(Math.abs));
  const digits = limit >= 100 ? 0 : limit >= 10 ? 1 : 2;
  const cells = values.map((value, at) =>
    tint(el("span", { className: at === winner ? "winner" : "", title: value }, written(value, digits)), value, limit));
  const node = el("div", { className: table.length > 5 ? "grid fine" : "grid" }, ...cells);
  node.style.setProperty("--columns", table[0].length);
  return el("figure", {}, node, el("figcaption", {}, label));
}
