// The light and the notice. They are renewed whatever the reader is doing, and say how old the figures are.

import { call, sentence, Unauthorized } from "./api.js";
import { byId, counted } from "./dom.js";

const state = { problems: [], failure: "", activity: "", idle: false, figuresAt: null };

/** Change some of the state, and show it. `failure` is why the figures could not be renewed. */
export function report(changes) {
  const { problems, failure, activity, idle, figuresAt } = Object.assign(state, changes);
  const lines = [...new Set([...problems, failure])].filter(Boolean);
  const [notice, light, text] = [byId("problem"), byId("health"), lines.join("\n")];
  notice.hidden = !lines.length;
  // A screen reader announces each change, so the same text is not set twice.
  if (notice.textContent !== text) notice.textContent = text;
  const word = lines.length ? "In trouble" : activity;
  if (light.textContent !== word) light.textContent = word;
  light.className = `pill ${lines.length ? "troubled" : idle ? "idle" : ""}`;
  byId("age").textContent = figuresAt ? `Figures from ${age((Date.now() - figuresAt) / 1000)} ago` : "";
}

function age(seconds) {
  const [size, unit] = [
    [3600, "hour"],
    [60, "minute"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "second"];
  return counted(Math.floor(seconds / size), unit);
}

/** Returns whether spamd has just begun to answer again. */
export async function checkHealth() {
  const silent = state.silent;
  try {
    report({ problems: (await call("GET", "health")).problems.map(sentence), silent: false });
  } catch (error) {
    if (error instanceof Unauthorized) throw error;
    report({ problems: [error.message], silent: true });
  }
  return silent && !state.silent;
}
