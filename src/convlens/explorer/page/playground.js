// The filter playground: one kernel, slid over one image.

import { ask, coalesced } from "./api.js";
import { $, ARROWS, cellUnder, clamp, el, press, range, svg } from "./dom.js";
import { patches } from "./marks.js";
import { grid, labelled, pixelGrid, sign } from "./numbers.js";
import { decode, paintPicture, paintShades } from "./paint.js";
import { net, on } from "./state.js";

const MILLISECONDS_A_STEP = { small: 450, large: 40 };
const MOST_RULED = 40; // a side of so few pixels gets lines between them
const sliders = [...document.querySelectorAll("#sliding input")];
let image = "photo";
let ownPicture = null;
let place = 144 * 18 + 43; // on the rim of the cup
let shown = null;
let timer = null;

function setKernel(table) {
  $("#kernel-size").value = table.length;
  $("#kernel").style.setProperty("--columns", table.length);
  $("#kernel").replaceChildren(
    ...table.flatMap((row, y) =>
      row.map((value, x) =>
        el("input", { value, ariaLabel: `Row ${y}, column ${x}`, autocomplete: "off" }),
      ),
    ),
  );
}

function typedKernel() {
  const words = [...$("#kernel").children].map(
    (input) => input.value.replace(",", ".").replaceAll(" ", "") || "0",
  );
  const side = Math.sqrt(words.length);
  return range(side).map((y) => words.slice(y * side, (y + 1) * side));
}

function mark(plate, height, width, shapes) {
  const layer = plate.querySelector("svg");
  layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const rules = [
    ...range(height).map((y) => svg("line", { x2: width, y1: y, y2: y })),
    ...range(width).map((x) => svg("line", { y2: height, x1: x, x2: x })),
  ];
  layer.replaceChildren(...(Math.max(height, width) <= MOST_RULED ? rules : []), ...shapes);
  plate.style.setProperty("--ratio", width / height);
}

function show() {
  if (!shown) return;
  const {
    input,
    picture,
    shades,
    padding,
    cell: [y, x],
  } = shown;
  const [height, width] = input.shape;
  const [rows, columns] = shown.size;
  paintPicture($("#before canvas"), input);
  if (picture) paintPicture($("#after canvas"), picture);
  else paintShades($("#after canvas"), decode(shades.bytes), rows, columns);
  const inner = {
    x: padding,
    y: padding,
    width: width - 2 * padding,
    height: height - 2 * padding,
  };
  const taps = patches(shown.rows, shown.columns).map((patch) => svg("rect", patch));
  mark($("#before"), height, width, [
    ...(padding ? [svg("rect", { ...inner, class: "edge" })] : []),
    ...taps,
  ]);
  mark($("#after"), rows, columns, [svg("rect", { y, x, width: 1, height: 1 })]);
  $("#before-size").textContent =
    `${inner.height} × ${inner.width}${padding ? ", inside a border of zeros" : ""}`;
  $("#after-size").textContent = `${rows} × ${columns}`;
  $("#window-sum").replaceChildren(
    pixelGrid("window", shown.window),
    sign("×"),
    grid("kernel", shown.kernel),
    sign("→"),
    labelled(`sum, at row ${y}, column ${x}`, shown.value, "result"),
  );
  const lines = [
    ["size", "⌊(input + 2 × padding − dilation × (kernel − 1) − 1) ÷ stride⌋ + 1"],
    ["height", shown.formulas[0]],
    ["width", shown.formulas[1]],
  ];
  $("#size-formula").replaceChildren(
    ...lines.flatMap(([name, text]) => [el("dt", {}, name), el("dd", {}, text)]),
  );
}

export const refreshPlayground = coalesced(async () => {
  const request = { image: image === "own" ? ownPicture : image, place };
  request.kernel = typedKernel()
    .map((row) => row.join(" "))
    .join(";");
  for (const slider of sliders)
    request[slider.name] = slider.nextElementSibling.value = slider.valueAsNumber;
  try {
    shown = await ask("filter", request);
    $("#filter-problem").textContent = "";
    show();
  } catch (error) {
    $("#filter-problem").textContent = error.message; // half-typed numbers are no cause for alarm
  }
});

function moveTo(y, x) {
  const [rows, columns] = shown.size;
  place = clamp(y, 0, rows - 1) * columns + clamp(x, 0, columns - 1);
  refreshPlayground();
}

export function setSliding(isOn) {
  clearTimeout(timer);
  $("#slide").textContent = isOn ? "Stop the window" : "Slide the window";
  const step = () => {
    place += 1;
    refreshPlayground();
    timer = setTimeout(step, MILLISECONDS_A_STEP[shown?.size[1] > 16 ? "large" : "small"]);
  };
  timer = isOn ? setTimeout(step) : null;
}

export function startPlayground() {
  const preset = $("#preset");
  const names = Object.keys(net.kernels).map((name) =>
    el("option", { value: name }, name.replace("_", " ")),
  );
  preset.append(...names, el("option", { value: "", hidden: true }, "your own"));
  preset.value = "sobel_x";
  setKernel(net.kernels.sobel_x);
  preset.oninput = () => setKernel(net.kernels[preset.value]);
  $("#kernel").oninput = () => (preset.value = "");
  $("#kernel-size").oninput = ({ target }) => {
    const [old, side] = [typedKernel(), Number(target.value)];
    const margin = Math.trunc((side - old.length) / 2);
    setKernel(range(side).map((y) => range(side).map((x) => old[y - margin]?.[x - margin] ?? "0")));
    preset.value = "";
  };
  $("#filters").addEventListener("input", refreshPlayground);
  const choices = [...$("#filter-images").children];
  for (const choice of choices) {
    choice.onclick = () => {
      [image, place] = [choice.dataset.image, 0];
      press(choices, choice);
      refreshPlayground();
    };
  }
  for (const plate of [$("#before"), $("#after")]) {
    plate.onpointermove = plate.onpointerdown = (event) =>
      shown && !timer && moveTo(...cellUnder(event, plate, ...shown.size));
  }
  $("#after").onkeydown = (event) => {
    if (!(event.key in ARROWS && shown)) return;
    event.preventDefault();
    moveTo(shown.cell[0] + ARROWS[event.key][0], shown.cell[1] + ARROWS[event.key][1]);
  };
  $("#slide").onclick = () => setSliding(!timer);
  on("view", ({ picture }) => (ownPicture = picture));
  on("theme", show);
}
