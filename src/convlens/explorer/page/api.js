// Every number comes through here: from the server, or from what a saved page holds.

import { $, say } from "./dom.js";

export const stored = $("#stored") && JSON.parse($("#stored").textContent);

export async function ask(question, request = {}) {
  if (stored) return replay(question, request);
  const body = request instanceof Blob ? request : JSON.stringify(request);
  const response = await fetch(`api/${question}`, { method: "POST", body }).catch(() => {
    throw new Error("The explorer does not answer. Is convlens explore still running?");
  });
  const answer = await response
    .json()
    .catch(() => ({ error: "The explorer failed. See its terminal." }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

// Makes a function that runs `work` soon, one run at a time, so a fast pen cannot queue stale ones.
export function coalesced(work, report = () => {}) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    report((isRunning = true));
    while (isWanted) {
      isWanted = false;
      await work().catch((error) => say(error.message));
    }
    report((isRunning = false));
  };
}

function replay(question, request) {
  if (question === "network") return stored.network;
  const { view, cells, heats } = stored.replays[request.scene.example];
  if (question === "view") return view;
  if (question === "heat") return heats.find((heat) => heat.unit === request.unit);
  const [layer, channel] = request.cell;
  const distance = ({ cell }) => Math.abs(cell[1] - channel);
  return cells.filter(({ cell }) => cell[0] === layer).sort((a, b) => distance(a) - distance(b))[0];
}
