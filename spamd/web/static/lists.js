// The lists: recent verdicts with their clues, users, and campaigns.

import { button, counted, foreign, make, number, percent, showSome, when } from "./dom.js";

// Rounded down, as in the header, so that ham never shows the threshold.
const score = (points) => (Math.floor(points * 10) / 10).toFixed(1);
const signed = (points) => `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(2)}`;

export function showVerdicts(place, verdicts) {
  showSome(
    place,
    verdicts,
    10,
    (shown) => make("div", ...shown.map(verdictRow)),
    "No mail has been judged yet.",
  );
}

function verdictRow(entry) {
  const summary = make(
    "summary.row",
    make(`span.badge.${entry.verdict}`, make("span", entry.verdict), make("b", score(entry.score))),
    about(entry, entry.user ? ` → ${entry.user}` : ""),
    make("span.aside", when(entry.time)),
  );
  const widest = Math.max(...entry.clues.map((clue) => Math.abs(clue.points)), 0.01);
  const clues = entry.clues.map((clue) => {
    const bar = make(clue.points < 0 ? "i.ham" : "i.spam");
    bar.style.width = `${(50 * Math.abs(clue.points)) / widest}%`;
    const text = foreign("text", clue.text, "");
    const parts = [
      make("span.muted", clue.kind),
      text,
      make("span.weight", bar),
      make("b", signed(clue.points)),
    ];
    return make(["rest", "base"].includes(clue.kind) ? "li.muted" : "li", ...parts);
  });
  const facts = [`Judged ${new Date(entry.time * 1000).toLocaleString()}, by way of ${entry.way}.`];
  if (!clues.length) {
    if (entry.reasons.length) facts.push(`Reasons: ${entry.reasons.join(", ")}.`);
    facts.push("No clues are kept for this message; “spamd explain” gives them.");
  }
  return make("details", summary, make("div.why", make("ul", ...clues), make("p.muted", facts.join(" "))));
}

function about({ subject, sender }, more) {
  const second = make("span.line.muted", foreign("sender", sender, "no sender kept"), more);
  return make("span.about", make("span.line", foreign("subject", subject, "No subject kept")), second);
}

export function showUsers(place, users, onUndo) {
  const order = (user) => [user.to_ham + user.to_spam, user.ham + user.spam];
  const sorted = users.toSorted((a, b) => order(b)[0] - order(a)[0] || order(b)[1] - order(a)[1]);
  const head = make(
    "tr",
    ...["User", "Mail", "Rescued", "Junked", ""].map((name) => make(name ? "th" : "td", name)),
  );
  const row = (user) => {
    const undo = button("button.quiet", "Undo…", () => onUndo(user.user));
    undo.ariaLabel = `Undo lessons from ${user.user}`;
    const counts = [user.ham + user.spam, user.to_ham, user.to_spam].map((n) => make("td", number(n)));
    return make("tr", make("td.line", foreign("user", user.user)), ...counts, make("td", undo));
  };
  const table = (shown) => make("table", make("thead", head), make("tbody", ...shown.map(row)));
  showSome(place, sorted, 5, table, "No user has had mail in this period.");
}

export function showCampaigns(place, campaigns) {
  const row = (campaign) => {
    const junk = make("i.spam");
    junk.style.width = `${100 * campaign.junk_share}%`;
    const seen = [...new Set([when(campaign.first_seen), when(campaign.last_seen)])].join(" to ");
    const share = make(
      campaign.split ? "span.split" : "span",
      `${percent(campaign.junk, campaign.size)} in Junk`,
    );
    const facts = `${counted(campaign.size, "message")}, ${seen}`;
    const text = make("span.line", foreign("subject", campaign.subject, "No subject kept"));
    return make(
      "li.row",
      make("span.about", text, make("span.line.muted", facts)),
      make("span.aside", share, make("span.meter.ham", junk)),
    );
  };
  showSome(
    place,
    campaigns,
    4,
    (shown) => make("ul", ...shown.map(row)),
    "No groups of like messages lately.",
  );
}
