// Bytes from the server, onto canvases.

import { el, range } from "./dom.js";
import { net, on } from "./state.js";

const ZERO = 127;
const DARK_STOPS = [
  [168, 216, 255],
  [48, 124, 208],
  [26, 31, 44],
  [214, 110, 28],
  [255, 222, 160],
];
const HEAT_STOPS = [
  [20, 8, 60, 110],
  [120, 28, 130, 140],
  [226, 70, 70, 170],
  [252, 170, 30, 195],
  [255, 250, 170, 215],
];
const heatPalette = paletteOf(
  range(256).map((shade) => between(HEAT_STOPS, (shade - ZERO) / ZERO)),
);
let colours;
let palette;

function between(stops, share) {
  const place = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
  const low = Math.min(Math.floor(place), stops.length - 2);
  return stops[low].map((value, at) =>
    Math.round(value + (stops[low + 1][at] - value) * (place - low)),
  );
}

function paletteOf(list) {
  return new Uint32Array(new Uint8Array(list.flatMap(([r, g, b, a = 255]) => [r, g, b, a])).buffer);
}

// Zero melts into the page in either theme, so that what stands out is what is far from zero.
on("theme", (isDark) => {
  const signed = isDark ? range(255).map((shade) => between(DARK_STOPS, shade / 254)) : net.colours;
  colours = [...signed, [170, 170, 170]];
  palette = paletteOf(colours);
});

export function decode(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

export function encode(bytes) {
  let letters = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    letters += String.fromCharCode.apply(null, bytes.subarray(at, at + 8192));
  }
  return btoa(letters);
}

function put(canvas, image) {
  if (canvas.width !== image.width) canvas.width = image.width;
  if (canvas.height !== image.height) canvas.height = image.height;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export function paintShades(canvas, shades, height, width, lookUp = palette) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < shades.length; at++) pixels[at] = lookUp[shades[at]];
  return put(canvas, image);
}

export function paintHeat(canvas, { shape, bytes }) {
  paintShades(canvas, decode(bytes), shape[1], shape[2], heatPalette);
}

// `source(pixel, channel)` gives a byte, for red, green and blue.
export function paintColours(canvas, height, width, source) {
  const image = new ImageData(width, height);
  for (let at = 0; at < height * width; at++) {
    for (let channel = 0; channel < 3; channel++)
      image.data[4 * at + channel] = source(at, channel);
    image.data[4 * at + 3] = 255;
  }
  return put(canvas, image);
}

export function paintPicture(canvas, { shape: [height, width, channels], bytes }) {
  const values = decode(bytes);
  return paintColours(
    canvas,
    height,
    width,
    (at, channel) => values[at * channels + (channel % channels)],
  );
}

export const pictureOf = (picture) => paintPicture(el("canvas"), picture);

// Gives a node this background, and text that can be read on it.
export function colour(node, [r, g, b]) {
  node.style.background = `rgb(${r} ${g} ${b})`;
  node.style.color = 0.3 * r + 0.59 * g + 0.11 * b > 135 ? "#14171f" : "#fff";
  return node;
}

// Colours a node for a value on a scale that ends at ±limit.
export const tint = (node, value, limit) =>
  colour(node, colours[Math.round(ZERO + (ZERO * value) / (limit || 1))]);
