// The other ways to give an input: files, examples, and the sliders that move it.

import { ask, stored } from "./api.js";
import { $, el, press, say, written } from "./dom.js";
import { clearPad, showOnPad, startPad } from "./pad.js";
import { pictureOf } from "./paint.js";
import { net, on, scene, tell } from "./state.js";

const MOST_MEGABYTES = 32;
const sliders = [...document.querySelectorAll("#pose input")];
const isMistake = (example) => example.predicted !== example.truth;

function setPose(slider, value) {
  slider.value = scene[slider.name] = value;
  slider.nextElementSibling.value = written(value) + (slider.name === "turn" ? "°" : "");
}

const resetPose = () => sliders.forEach((slider) => setPose(slider, 0));

function choose(picture, example, isPlaceholder = false) {
  Object.assign(scene, { picture, example, drawn: false });
  resetPose();
  showOnPad(picture, isPlaceholder);
  tell("scene");
}

async function upload(file) {
  if (!file) return;
  if (file.size > MOST_MEGABYTES * 2 ** 20)
    return say(`${file.name} is over ${MOST_MEGABYTES} MB, the limit.`);
  try {
    const { picture, remark } = await ask("upload", file);
    choose(picture, null);
    if (remark) say(`${file.name}: ${remark}.`, false);
  } catch (error) {
    say(error.message.replace("That file", () => file.name));
  }
}

function exampleButton(example, at) {
  const title = isMistake(example)
    ? `${example.truth}, mistaken for ${example.predicted}`
    : (example.truth ?? example.name);
  const className = isMistake(example) ? "mistake" : "";
  const onclick = () => choose(example.picture, at);
  return el("button", { title, ariaLabel: title, className, onclick }, pictureOf(example.picture));
}

export function startInput() {
  startPad();
  const [, height, width] = net.layers[0].shape;
  for (const slider of sliders) {
    const reach = Math.floor({ right: width / 2, down: height / 2, turn: 180 }[slider.name]);
    Object.assign(slider, { min: -reach, max: reach });
    slider.oninput = () => {
      setPose(slider, slider.valueAsNumber);
      tell("scene");
    };
  }
  $("#clear").onclick = () => {
    resetPose();
    clearPad();
  };
  $("#open").onclick = () => $("#file").click();
  $("#file").onchange = ({ target }) => upload(target.files[0]).then(() => (target.value = ""));
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    if (!stored) upload(event.dataTransfer.files[0]);
  });
  document.addEventListener("paste", (event) => stored || upload(event.clipboardData.files[0]));

  const buttons = net.examples.map(exampleButton);
  $("#examples").append(...buttons);
  $("#examples-note").textContent = net.examples.some(isMistake) ? "mistakes first" : "";
  $("#examples-notice").textContent = net.examplesNotice;
  $("#examples-notice").hidden = !net.examplesNotice;
  on("scene", () => press(buttons, buttons[scene.example]));
  const first = Math.max(
    net.examples.findIndex((example) => !isMistake(example)),
    0,
  );
  if (net.examples.length) choose(net.examples[first].picture, first, net.strokes);
  else $("#clear").click();
}
