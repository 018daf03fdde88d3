// The page. Its period and its search are kept in the address, so that a reload or a link shows the same.

import { call, keepToken, takeTokenFromLink, Unauthorized } from "./api.js";
import { histogram, overTime } from "./charts.js";
import { byId, counted, make, number, percent, refocus, sum, when } from "./dom.js";
import { checkHealth, report } from "./health.js";
import { showCampaigns, showUsers } from "./lists.js";
import { showTrial } from "./trial.js";
import { openUndo } from "./undo.js";
import { showVerdicts } from "./verdicts.js";

const HEALTH_SECONDS = 5;
const REFRESH_SECONDS = 30;
const TYPING_SECONDS = 0.25;
const VERDICTS_AT_FIRST = 10;
const VERDICTS_AT_ONCE = 50;

const main = document.querySelector("main");
const [period, whose, search, verdicts, campaigns] = [
  "period",
  "whose",
  "search",
  "verdicts",
  "campaigns",
].map(byId);
let latest = 0;
let typing;

function fail(error) {
  if (error instanceof Unauthorized) {
    report({ problems: [], figuresAt: null });
    showSignedIn(false);
  }
  report({ failure: error.message });
}

function showSignedIn(signedIn) {
  main.hidden = period.hidden = byId("health").hidden = !signedIn;
  byId("sign-in").hidden = signedIn;
  if (!signedIn) byId("token").focus();
}

async function loadFigures() {
  const turn = ++latest;
  const span =
    period.value === "today"
      ? { since: new Date().setHours(0, 0, 0, 0) / 1000 }
      : { hours: 24 * period.value };
  try {
    const overview = await call("GET", "overview", span);
    if (turn !== latest) return;
    showSignedIn(true);
    showOverview(overview);
    period.dataset.shown = period.value;
  } catch (error) {
    if (turn !== latest) return;
    period.value = period.dataset.shown ?? period.value; // The figures on show are still of that period.
    fail(error);
  }
}

function loadVerdicts() {
  const query = { search: search.value, user: whose.value || null };
  async function load(before) {
    const limit = before ? VERDICTS_AT_ONCE : VERDICTS_AT_FIRST;
    const page = await call("GET", "verdicts", { ...query, before, limit });
    showSignedIn(true); // On a large site the figures take longer, and a search need not wait for them.
    return page;
  }
  return showVerdicts(
    verdicts,
    load,
    query.search || query.user ? "No verdict that is kept matches." : "No verdicts are kept.",
  );
}

async function loadCampaigns() {
  try {
    const answer = await call("GET", "campaigns");
    if (!isBeingRead(campaigns)) showCampaigns(campaigns, answer.campaigns);
    byId("campaigns-note").textContent =
      `In the latest deliveries, at most ${number(answer.window)}, as of ${when(answer.time)}.`;
  } catch (error) {
    byId("campaigns-note").textContent = error.message;
  }
}

const isBeingRead = (place) => place.dataset.paged || place.querySelector("details[open]");

function refresh() {
  loadFigures();
  if (!isBeingRead(verdicts)) loadVerdicts();
  loadCampaigns();
}

function showOverview(overview) {
  const [ham, spam, rescued, junked] = ["ham", "spam", "to_ham", "to_spam"].map((name) =>
    sum(overview.hours, name),
  );
  const users = overview.users.map((row) => row.user).filter(Boolean);
  const share = (part) => (part && part <= ham + spam ? `${percent(part, ham + spam)} of all mail` : "");
  const total = (name, value, note) =>
    make("div.card", make("dt", name), make("dd", number(value)), make("dd", note));
  byId("totals").replaceChildren(
    total("Messages", ham + spam, `since ${when(overview.since)}`),
    total("Judged spam", spam, share(spam)),
    total("Rescued from Junk", rescued, share(rescued)),
    total("Dragged to Junk", junked, share(junked)),
  );
  overTime(byId("mail"), "Mail over time", { ham: "Ham", spam: "Spam" }, overview, "ham", "spam");
  const moves = { ham: "Rescued", spam: "Junked" };
  overTime(byId("corrections"), "Corrections over time", moves, overview, "to_ham", "to_spam");
  histogram(byId("scores"), overview);
  const place = byId("users");
  showUsers(place, overview.users, (user) => openUndo(user, refresh, () => refocus(place, user)));
  const kept = sum(overview.scores, "count");
  for (const note of document.querySelectorAll(".coverage"))
    note.textContent =
      kept < ham + spam
        ? `Only ${number(kept)} of the period's ${counted(ham + spam, "verdict")} are still kept.`
        : "";
  showTrial(byId("trial"), overview.trial);
  byId("advice").hidden = !overview.advice.length;
  byId("steps").replaceChildren(
    ...overview.advice.map((step) =>
      make("li", ...step.split("`").map((part, n) => (n % 2 ? make("code", part) : part))),
    ),
  );
  byId("verdicts-note").textContent = overview.keep_days
    ? `Senders and subjects are kept for ${counted(overview.keep_days, "day")}.`
    : "Senders and subjects are not kept.";
  offerUsers(users, whose.value);
  const activity = overview.mode === "observe" ? "Observing" : "Filtering";
  const idle = !overview.ever_judged;
  report({ activity: idle ? "Waiting for mail" : activity, idle, failure: "", figuresAt: Date.now() });
}

/** Whoever has been offered once stays, so that the list does not change under the pointer. */
function offerUsers(users, chosen) {
  const offered = [...whose.options].map((option) => option.value);
  const names = [...new Set([...offered, ...users, chosen])].sort();
  if (names.length > offered.length)
    whose.replaceChildren(...names.map((name) => new Option(name || "Everyone", name)));
  whose.value = chosen;
  whose.hidden = names.length < 3 && !chosen;
}

function remember() {
  const chosen = Object.entries({ period: period.value, user: whose.value, search: search.value });
  history.replaceState(null, "", `#${new URLSearchParams(chosen.filter(([, value]) => value))}`);
}

function open() {
  takeTokenFromLink();
  const given = new URLSearchParams(location.hash.slice(1));
  period.value = given.get("period") ?? period.value;
  period.value ||= "7";
  search.value = given.get("search") ?? "";
  offerUsers([], given.get("user") ?? "");
  searchAnew();
  loadFigures().then(() => search.value && search.focus());
  loadCampaigns();
  watch();
}

async function watch() {
  if (document.hidden || !byId("sign-in").hidden) return;
  if (await checkHealth().catch(fail)) refresh();
}

function searchAnew() {
  remember();
  verdicts.replaceChildren(make("p.empty", "Looking…"));
  loadVerdicts();
}

period.onchange = () => {
  remember();
  loadFigures();
};
whose.onchange = searchAnew;
search.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(searchAnew, 1000 * TYPING_SECONDS);
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  open();
};
main.addEventListener("mended", loadFigures);
window.onhashchange = open;
document.onvisibilitychange = () => {
  watch();
  renew();
};
const renew = () => document.hidden || !byId("sign-in").hidden || refresh();
setInterval(watch, 1000 * HEALTH_SECONDS);
setInterval(renew, 1000 * REFRESH_SECONDS);
setInterval(() => report({}), 1000);
open();
