// The drawing pad, for mouse, pen and finger.

import { $, el } from "./dom.js";
import { encode, pictureOf } from "./paint.js";
import { net, scene, tell } from "./state.js";

const SHOWN_SIDE = 448;
const LEAST_SENT_SIDE = 84; // finer than a digit's 28, so that the server can centre it smoothly

const [channels, height, width] = net.layers[0].shape;
const pad = $("#pad");
const pen = pad.getContext("2d", { willReadFrequently: true });
const sent = el("canvas").getContext("2d", { willReadFrequently: true });
let last = null;
let startsAfresh = false;

function resize(canvas, side) {
  const zoom = Math.max(1, Math.floor(side / Math.max(height, width)));
  Object.assign(canvas, { width: width * zoom, height: height * zoom });
}

function wipe() {
  pen.fillStyle = "#000";
  pen.fillRect(0, 0, pad.width, pad.height);
}

function send() {
  const { width, height } = sent.canvas;
  sent.imageSmoothingQuality = "medium";
  sent.drawImage(pad, 0, 0, width, height);
  const { data } = sent.getImageData(0, 0, width, height);
  const bytes = new Uint8Array(width * height * channels);
  for (let at = 0; at < bytes.length; at++)
    bytes[at] = data[4 * Math.floor(at / channels) + (at % channels)];
  const picture = { shape: [height, width, channels], bytes: encode(bytes) };
  Object.assign(scene, { picture, drawn: true, example: null });
  tell("scene");
}

function drawTo(event) {
  const box = pad.getBoundingClientRect();
  const point = [
    ((event.clientX - box.left) / box.width) * pad.width,
    ((event.clientY - box.top) / box.height) * pad.height,
  ];
  const lineWidth = Math.max(pad.width, pad.height) * (net.strokes ? 0.08 : 0.05);
  Object.assign(pen, { lineWidth, lineCap: "round", strokeStyle: $("#ink").value });
  pen.beginPath();
  pen.moveTo(...(last ?? [point[0] - 0.1, point[1]]));
  pen.lineTo(...point);
  pen.stroke();
  last = point;
  send();
}

// With `isPlaceholder`, the first stroke wipes the picture. Otherwise strokes are added to it.
export function showOnPad(picture, isPlaceholder = false) {
  pen.imageSmoothingQuality = "high";
  pen.drawImage(pictureOf(picture), 0, 0, pad.width, pad.height);
  startsAfresh = isPlaceholder;
}

export function clearPad() {
  wipe();
  send();
}

export function startPad() {
  resize(pad, SHOWN_SIDE);
  resize(sent.canvas, LEAST_SENT_SIDE);
  $("#ink").hidden = channels === 1;
  pad.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    if (startsAfresh) wipe();
    startsAfresh = false;
    pad.setPointerCapture(event.pointerId);
    last = null;
    drawTo(event);
  });
  pad.addEventListener("pointermove", (event) => last && event.isPrimary && drawTo(event));
  for (const name of ["pointerup", "pointercancel"])
    pad.addEventListener(name, () => (last = null));
}
