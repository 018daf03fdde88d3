// The page: it shows the figures, and renews them every half minute unless that would disturb a reader.

import { call, keepToken, takeTokenFromLink, Unauthorized } from "./api.js";
import { histogram, overTime, sum } from "./charts.js";
import { byId, counted, make, number, percent } from "./dom.js";
import { showCampaigns, showUsers, showVerdicts } from "./lists.js";
import { openUndo } from "./undo.js";

const REFRESH_MILLISECONDS = 30_000;
const main = document.querySelector("main");
const [period, whose] = ["period", "whose"].map(byId);
let latest = 0;

async function refresh() {
  const turn = ++latest;
  try {
    const [overview, { verdicts }] = await Promise.all([
      call("GET", "overview", { hours: 24 * period.value }),
      call("GET", "verdicts", whose.value ? { user: whose.value } : {}),
    ]);
    if (turn !== latest) return;
    showSignedIn(true);
    showHealth(overview.problems, overview.mode === "observe" ? "Observing" : "Filtering");
    showOverview(overview);
    showVerdicts(byId("verdicts"), verdicts);
    showCampaigns(byId("campaigns"), (await call("GET", "campaigns")).campaigns);
  } catch (error) {
    showHealth(error.message ? [error.message] : []);
    if (error instanceof Unauthorized) showSignedIn(false);
  }
}

function showSignedIn(signedIn) {
  main.hidden = period.hidden = byId("health").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
  if (!signedIn) byId("token").focus();
}

function showHealth(problems, activity) {
  byId("problem").hidden = !problems.length;
  byId("problem").textContent = problems.join("\n");
  byId("health").textContent = problems.length ? "In trouble" : activity;
  byId("health").classList.toggle("troubled", problems.length > 0);
}

function showOverview(overview) {
  const [ham, spam, rescued, junked] = ["ham", "spam", "to_ham", "to_spam"].map((name) =>
    sum(overview.hours, name),
  );
  const share = (part) => (part <= ham + spam ? `${percent(part, ham + spam)} of all mail` : "");
  const total = (name, value, note) =>
    make("div.card", make("dt", name), make("dd", number(value)), make("dd", note));
  byId("totals").replaceChildren(
    total(
      "Messages",
      ham + spam,
      overview.users.length ? `for ${counted(overview.users.length, "user")}` : "",
    ),
    total("Judged spam", spam, share(spam)),
    total("Rescued from Junk", rescued, share(rescued)),
    total("Dragged to Junk", junked, share(junked)),
  );
  overTime(byId("mail"), "Mail over time", { ham: "Ham", spam: "Spam" }, overview, "ham", "spam");
  const moves = { ham: "Rescued", spam: "Junked" };
  overTime(byId("corrections"), "Corrections over time", moves, overview, "to_ham", "to_spam");
  histogram(byId("scores"), overview);
  showUsers(byId("users"), overview.users, (user) => openUndo(user, refresh));
  const names = [...new Set([...overview.users.map((row) => row.user), whose.value])].filter(Boolean);
  const options = names.map((name) => new Option(name, name, false, name === whose.value));
  whose.replaceChildren(new Option("Everyone", ""), ...options);
  whose.hidden = names.length < 2 && !whose.value;
}

function open() {
  takeTokenFromLink();
  refresh();
}

period.onchange = whose.onchange = refresh;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  refresh();
};
window.onhashchange = open;
setInterval(() => {
  const reading = document.querySelector("details[open], dialog[open], main :focus-visible");
  if (!document.hidden && !reading && byId("sign-in").hidden) refresh();
}, REFRESH_MILLISECONDS);
open();
