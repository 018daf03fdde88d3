// Lists of verdicts, a page at a time. Each opens to its clues then and now, and to the ways of mending it.

import { call } from "./api.js";
import { button, foreign, keyed, make, redraw, when } from "./dom.js";

// By then the watcher has seen a message that was moved.
const WATCHER_SECONDS = 2;

// Rounded down, as in the header, so that ham never shows the threshold.
const score = (points) => (Math.floor(points * 10) / 10).toFixed(1);
const signed = (points) => `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(2)}`;

/**
 * Fill `place` from `load(next)`, which gives {verdicts, next}, or with the reason why that failed. A later
 * call for the same place overrules this one, and so does a reader who opens a verdict meanwhile.
 */
export async function showVerdicts(place, load, absent) {
  const list = (place.awaited = make("div"));
  async function addPage(next) {
    const page = await load(next);
    const rows = page.verdicts.map(verdictRow);
    list.append(...rows);
    if (page.next)
      list.append(
        keyed(
          "more",
          button("button.more", "Show older", (event) => older(event.target, page.next)),
        ),
      );
    return rows;
  }
  async function older(more, next) {
    if (more.ariaBusy) return;
    more.ariaBusy = place.dataset.paged = "true";
    try {
      (await addPage(next))[0]?.querySelector("summary").focus();
      more.remove();
    } catch (error) {
      Object.assign(more, { ariaBusy: null, textContent: `${error.message} Try again` });
    }
  }
  delete place.dataset.paged;
  const shown = await addPage().then(
    (rows) => (rows.length ? list : make("p.empty", absent)),
    (error) => make("p.empty", error.message),
  );
  if (place.awaited === list && !place.querySelector("details[open]")) redraw(place, shown);
}

function verdictRow(entry) {
  const details = make(
    "details.verdict",
    keyed(`${entry.id} ${entry.user}`, make("summary.row", ...summary(entry))),
  );
  details.ontoggle = () => details.childElementCount > 1 || details.append(ticket(entry, details.firstChild));
  return details;
}

function summary(entry) {
  const address = foreign("sender", entry.sender, "no sender kept");
  const from = entry.name ? [foreign("name", entry.name), " <", address, ">"] : [address];
  if (entry.user) from.push(" → ", foreign("user", entry.user));
  const subject = make("span.line", foreign("subject", entry.subject, "No subject kept"));
  const fates = new Set(entry.outcomes.map(fate));
  const outcome = fates.size > 1 ? `${entry.outcomes.length} copies differ` : [...fates].join("");
  return [
    make(`span.badge.${entry.verdict}`, make("span", entry.verdict), make("b", score(entry.score))),
    make("span.about", subject, make("span.line.muted", ...from)),
    make("span.aside", make("span", when(entry.time)), foreign("outcome", outcome, "")),
  ];
}

const fate = ({ where, did }) => [where, ...did].filter(Boolean).join(", ");

function ticket(entry, heading) {
  const [now, places] = [make("div.now", make("p.muted", "Looking…")), make("div")];
  async function renew() {
    try {
      const account = await call("POST", "explain", { id: entry.id, user: entry.user });
      now.replaceChildren(...today(account));
      heading.replaceChildren(...summary(account.then));
      places.replaceChildren(facts(account.then));
    } catch (error) {
      now.replaceChildren(make("p.muted", error.message));
    }
  }
  const then = make("div.then", ...clues("Then", entry), ...entry.notes.map((note) => make("p.muted", note)));
  if (entry.clues.every((clue) => clue.kind === "rule"))
    then.append(make("p.muted", `Its clues are not kept. Its rules: ${entry.reasons.join(", ") || "none"}.`));
  places.append(facts(entry));
  renew();
  return make("div.why", then, now, places, mending(entry, renew));
}

function today(account) {
  if (!account.verdict) return [make("p.muted", `Now: not known, since ${account.note}.`)];
  const [title, list] = clues("Now", account);
  const same = list.textContent === clues("Then", account.then)[1].textContent;
  return [title, same ? make("p.muted", "The clues are the same.") : list];
}

function clues(title, verdict) {
  const widest = Math.max(...verdict.clues.map((clue) => Math.abs(clue.points)), 0.01);
  const rows = verdict.clues.map((clue) => {
    const bar = make(clue.points < 0 ? "i.ham" : "i.spam");
    bar.style.width = `${(50 * Math.abs(clue.points)) / widest}%`;
    const parts = [
      make("span.muted", clue.kind),
      foreign("text", clue.text, ""),
      make("span.weight", bar),
      make("b", signed(clue.points)),
    ];
    return make(["rest", "base"].includes(clue.kind) ? "li.muted" : "li", ...parts);
  });
  return [make("h3", `${title}: ${verdict.verdict}, ${score(verdict.score)}`), make("ul", ...rows)];
}

function facts(entry) {
  const rows = [
    ["Judged", `${new Date(entry.time * 1000).toLocaleString()}, by way of ${entry.way}`],
    ["Id", entry.id],
    ["Message-ID", entry.message_id],
    ["Queue id", entry.queue_id],
    ...entry.outcomes.map((outcome) => [`For ${outcome.user}`, fate(outcome)]),
  ];
  const known = rows.filter(([, value]) => value);
  return make(
    "dl.facts",
    ...known.flatMap(([name, value]) => [make("dt", name), make("dd", foreign("fact", value))]),
  );
}

function choice(label, options) {
  const select = make("select", ...options.map(([value, text]) => new Option(text, value)));
  return Object.assign(select, { ariaLabel: label });
}

function mending(entry, onMended) {
  const users = entry.user ? [entry.user] : entry.outcomes.map((outcome) => outcome.user);
  const user = choice(
    "Whose copy",
    users.map((name) => [name, name]),
  );
  const what = choice("What to list", [
    ["", "this sender"],
    ["true", "the whole domain"],
  ]);
  const whom = choice(
    "For whom",
    [
      ["", "for this user"],
      ["true", "for everyone"],
    ].slice(users.length ? 0 : 1),
  );
  const result = Object.assign(make("p.result"), { role: "status" });
  const act = (action, text) =>
    button("button", text, async () => {
      result.textContent = "Working…";
      const scope = { domain: Boolean(what.value), site: Boolean(whom.value) };
      try {
        const { done } = await call("POST", "mend", {
          id: entry.id,
          user: user.value || null,
          action,
          ...scope,
        });
        result.textContent = done.join(" ");
        result.dispatchEvent(new Event("mended", { bubbles: true }));
        onMended();
        setTimeout(onMended, 1000 * WATCHER_SECONDS);
      } catch (error) {
        result.textContent = error.message;
      }
    });
  user.hidden = users.length < 2;
  const relabel = make("p.actions", act("ham", "Good mail"), act("spam", "Spam"), user);
  const list = make("p.actions", act("allow", "Allow"), act("block", "Block"), what, whom);
  relabel.hidden = !users.length;
  list.hidden = !entry.sender;
  return make("div.mend", relabel, list, result);
}
