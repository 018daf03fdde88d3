// The undo dialog. What it would take back is always shown first, and only that request can be confirmed.

import { call } from "./api.js";
import { sum } from "./charts.js";
import { byId, counted, make } from "./dom.js";

const DAY = 86_400_000;
const NAMES = { provisional: "provisional lesson", training: "training message" };
const [dialog, since, preview, confirm] = ["undo", "undo-since", "undo-preview", "undo-confirm"].map(byId);
let request = null;

export function openUndo(user, onUndone) {
  const start = new Date(Date.now() - DAY);
  since.value = new Date(start - start.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  since.oninput = () => ask({ user, since: new Date(since.value) / 1000, dry_run: true });
  confirm.onclick = () => ask({ ...request, dry_run: false }).then(onUndone);
  byId("undo-user").textContent = user;
  dialog.showModal();
  since.oninput();
}

async function ask(parameters) {
  request = parameters;
  if (document.activeElement === confirm) byId("undo-close").focus();
  confirm.disabled = true;
  if (!(parameters.since >= 0)) return preview.replaceChildren(make("p", "Give a date and a time."));
  preview.replaceChildren(make("p", parameters.dry_run ? "Looking…" : "Undoing…"));
  try {
    const answer = await call("POST", "undo", parameters);
    if (request === parameters) show(answer, parameters.dry_run);
  } catch (error) {
    if (request === parameters) preview.replaceChildren(make("p", error.message));
  }
}

function show({ lessons, too_old }, dryRun) {
  const total = sum(lessons, "count");
  const outcome = `${counted(total, "lesson")} ${dryRun ? "would be undone" : "undone"}${total ? ":" : "."}`;
  const kinds = lessons.map(({ kind, label, count }) =>
    make("li", `${counted(count, NAMES[kind] ?? kind)} as ${label}`),
  );
  preview.replaceChildren(make("p", make("b", outcome)), make("ul", ...kinds));
  if (too_old) preview.append(make("p", `Too old to undo: ${counted(too_old, "lesson")}.`));
  confirm.disabled = !(dryRun && total);
}

dialog.onsubmit = (event) => event.preventDefault();
byId("undo-close").onclick = () => dialog.close();
