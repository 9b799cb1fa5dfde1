// Training, watched. The server takes steps only while this asks for them.

import { ask } from "./api.js";
import { $, el, percent, range, say, svg, written } from "./dom.js";
import { decode, paintColours, paintShades, pictureOf } from "./paint.js";
import { on } from "./state.js";

const MILLISECONDS_A_TURN = 70; // unpaced, it would be over before anyone had looked
const PLOT = { left: 36, right: 490, top: 12, bottom: 410 };
let session = null;
let report = null;
let losses = [];
let loop = null; // names the loop that may go on

function drawCurve() {
  const top = Math.max(Math.ceil((losses[0] ?? 2.3) * 1.1), 1);
  const x = (step) => PLOT.left + ((PLOT.right - PLOT.left) * step) / report.steps;
  const y = (loss) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * Math.min(loss, top)) / top;
  const rules = range(5).flatMap((at) => [
    svg("line", { x1: PLOT.left, x2: PLOT.right, y1: y((top * at) / 4), y2: y((top * at) / 4) }),
    svg(
      "text",
      { x: PLOT.left - 6, y: y((top * at) / 4) + 4, "text-anchor": "end" },
      (top * at) / 4,
    ),
  ]);
  const points = losses.map((loss, step) => `${x(step + 1)},${y(loss)}`).join(" ");
  const area = `${x(1)},${PLOT.bottom} ${points} ${x(Math.max(losses.length, 1))},${PLOT.bottom}`;
  $("#curve").replaceChildren(
    ...rules,
    svg("polygon", { points: area }),
    svg("polyline", { points }),
    svg("text", { x: PLOT.left, y: 432 }, "step 0"),
    svg("text", { x: PLOT.right, y: 432, "text-anchor": "end" }, report.steps),
  );
}

function drawKernels() {
  const {
    shape: [count, channels, height, width],
    bytes,
  } = report.kernels;
  const [shades, cells] = [decode(bytes), height * width];
  $("#kernels").replaceChildren(
    ...range(count).map((at) => {
      const own = shades.subarray(at * channels * cells, (at + 1) * channels * cells);
      if (channels === 1) return paintShades(el("canvas"), own, height, width);
      return paintColours(
        el("canvas"),
        height,
        width,
        (cell, channel) => own[channel * cells + cell],
      );
    }),
  );
}

function show() {
  if (!report) return;
  $("#step").textContent = report.step;
  $("#loss").textContent = losses.length ? written(losses.at(-1)) : "–";
  $("#accuracy").textContent = report.accuracy === null ? "–" : percent(report.accuracy);
  report.predicted.forEach((unit, at) => {
    const guess = $("#guesses").children[at];
    const isRight = unit === session.labels[at];
    guess.lastChild.textContent = `${session.classes[unit]} ${isRight ? "✓" : "✗"}`;
    guess.className = isRight ? "right" : "wrong";
  });
  drawCurve();
  drawKernels();
}

async function begin() {
  report = session = await ask("training/start", { rate: Number($("#rate").value) });
  losses = [];
  $("#training-note").textContent =
    `Two convolutions and a linear layer learn from ${session.images.toLocaleString("en")} ` +
    `images, and are tested on ${session.scored}. Your own model is not changed.`;
  $("#guesses").replaceChildren(
    ...session.pictures.map((picture) => el("figure", {}, pictureOf(picture), el("figcaption"))),
  );
  show();
}

export function stopTraining() {
  loop = null;
  $("#train").textContent = "Start";
}

async function train() {
  const own = (loop = Symbol());
  $("#train").textContent = "Stop";
  if (!report || report.step === report.steps) await begin();
  while (loop === own && report.step < report.steps) {
    const pause = new Promise((resolve) => setTimeout(resolve, MILLISECONDS_A_TURN));
    const { net } = session;
    const next = await ask("training/advance", { net, steps: Math.ceil(report.steps / 300) });
    if (net !== session.net) return;
    report = next;
    losses.push(...report.losses);
    show();
    await pause;
  }
  if (loop === own) stopTraining();
}

function failed(error) {
  stopTraining();
  say(error.message);
}

export const prepareTraining = () => session ?? begin().catch(failed);

export function startTraining() {
  $("#train").onclick = () => (loop ? stopTraining() : train().catch(failed));
  $("#restart").onclick = $("#rate").onchange = () => {
    stopTraining();
    begin().catch(failed);
  };
  on("theme", show);
}
