// The undo dialog. It lists what it would take back, and confirming takes back exactly that list.

import { call } from "./api.js";
import { button, byId, counted, foreign, make, when } from "./dom.js";
import { userName } from "./lists.js";

const DAY = 86_400_000;
const [dialog, since, preview, confirm] = ["undo", "undo-since", "undo-preview", "undo-confirm"].map(byId);
let latest = 0;

export function openUndo(user, onChanged, onClosed) {
  const start = new Date(Date.now() - DAY);
  since.value = new Date(start - start.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  since.oninput = () => look(user, onChanged);
  dialog.onclose = onClosed;
  byId("undo-user").textContent = userName(user);
  dialog.showModal();
  since.oninput();
}

/** Make a call in the dialog, and show its answer unless a later one has been made. */
async function ask(waiting, name, parameters, show) {
  const turn = ++latest;
  say(make("p", waiting));
  try {
    const answer = await call("POST", name, parameters);
    if (turn === latest) show(answer);
  } catch (error) {
    if (turn === latest) say(make("p", error.message));
  }
}

function say(...children) {
  if (confirm === document.activeElement || preview.contains(document.activeElement))
    byId("undo-close").focus();
  confirm.disabled = true;
  preview.replaceChildren(...children);
}

function look(user, onChanged) {
  const request = { user, since: Math.max(0, new Date(since.value) / 1000) };
  if (!(request.since <= Date.now() / 1000)) {
    latest++;
    return say(
      make("p", since.value ? "That is in the future. Give an earlier time." : "Give a date and a time."),
    );
  }
  const takeBack = (undo) =>
    button(
      "button.quiet",
      `Take back the undo of ${when(undo.time)} (${counted(undo.lessons, "lesson")})`,
      () =>
        ask("Restoring…", "redo", { undo: undo.id }, ({ restored }) => {
          say(make("p", make("b", `${counted(restored, "lesson")} restored.`)));
        }).then(onChanged),
    );
  const show = (answer, outcome) => {
    say(
      make("p", make("b", `${counted(answer.listed.length, "lesson")} ${outcome}`)),
      make("ul", ...answer.listed.map(lessonRow)),
    );
    if (answer.too_old) preview.append(make("p", `Too old to undo: ${counted(answer.too_old, "lesson")}.`));
    preview.append(...answer.undos.map(takeBack));
  };
  ask("Looking…", "undo", { ...request, dry_run: true }, (answer) => {
    show(answer, "would be undone");
    confirm.disabled = !answer.listed.length;
    confirm.onclick = () =>
      ask("Undoing…", "undo", { user, preview: answer.preview }, (done) => show(done, "undone")).then(
        onChanged,
      );
  });
}

function lessonRow({ time, kind, label, subject }) {
  const about = make("span.line.muted", `${when(time)}, ${kind} as ${label}`);
  return make("li.about", make("span.line", foreign("subject", subject, "No subject kept")), about);
}

dialog.onsubmit = (event) => event.preventDefault();
byId("undo-close").onclick = () => dialog.close();
