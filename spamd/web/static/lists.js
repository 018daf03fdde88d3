// The lists beside the verdicts: users, campaigns, and the comparison with the old filter.

import { call } from "./api.js";
import { button, counted, foreign, keyed, make, number, showSome, table, when } from "./dom.js";
import { showVerdicts } from "./verdicts.js";

const MEMBERS_AT_ONCE = 10;

export const userName = (user) => user || "The whole site";

export function showUsers(place, users, onUndo) {
  const order = (user) => [user.to_ham + user.to_spam, user.ham + user.spam];
  const sorted = users.toSorted((a, b) => order(b)[0] - order(a)[0] || order(b)[1] - order(a)[1]);
  const row = (user) => {
    const undo = keyed(
      user.user,
      button("button.quiet", "Undo…", () => onUndo(user.user)),
    );
    undo.ariaLabel = `Undo lessons from ${userName(user.user)}`;
    const counts = [user.ham + user.spam, user.to_ham, user.to_spam].map((n) => make("td", number(n)));
    return make("tr", make("td", foreign("user", user.user, userName(""))), ...counts, make("td", undo));
  };
  const draw = (shown) => table(["User", "Mail", "Rescued", "Junked", ""], shown.map(row));
  showSome(place, sorted, 5, draw, "No user has had mail in this period.");
}

export function showCampaigns(place, campaigns) {
  const draw = (shown) => make("div", ...shown.map(campaignRow));
  showSome(place, campaigns, 4, draw, "No groups of like messages lately.");
}

function campaignRow(campaign) {
  const junk = make("i.spam");
  junk.style.width = `${100 * campaign.junk_share}%`;
  const seen = [...new Set([campaign.first_seen, campaign.last_seen].map((time) => when(time, true)))].join(
    " to ",
  );
  const share = `${number(campaign.junk)} of ${number(campaign.size)} in Junk`;
  const others = campaign.senders > 1 ? ` and ${counted(campaign.senders - 1, "other")}` : "";
  const { recipients } = campaign;
  const to = recipients.length > 1 ? counted(recipients.length, "user") : (recipients[0] ?? "");
  const summary = make(
    "summary.row",
    make(
      "span.about",
      make("span.line", foreign("subject", campaign.subject, "No subject kept")),
      make("span.line.muted", foreign("sender", campaign.sender, "no sender kept"), others, to && ` → ${to}`),
    ),
    make("span.aside", make(campaign.split ? "span.split" : "span", share), make("span.meter.ham", junk)),
  );
  const members = make("div.members");
  const facts = make("p.note", `${seen}.`, recipients.length ? ` To ${recipients.join(", ")}.` : "");
  const details = make("details.campaign", keyed(String(campaign.verdicts.at(-1)), summary), facts, members);
  async function load(start = 0) {
    const end = start + MEMBERS_AT_ONCE;
    const { verdicts } = await call("GET", "verdicts", { number: campaign.verdicts.slice(start, end) });
    return { verdicts, next: end < campaign.size && end };
  }
  details.ontoggle = () => details.open && showVerdicts(members, load, "Its verdicts are no longer kept.");
  return details;
}
