// Observe mode: this filter beside the one in use, both judged by what users then did.

import { counted, foreign, keyed, make, number, percent, showSome, table, when } from "./dom.js";

export function showTrial(card, trial) {
  card.hidden = !trial;
  if (!trial) return;
  const [ham, spam] = [trial.ham_passed + trial.ham_misfiled, trial.spam_caught + trial.spam_missed];
  const share = (part, whole) => make("td", whole ? `${number(part)} (${percent(part, whole)})` : "–");
  const row = (name, its) =>
    make("tr", make("td", name), share(its.ham_misfiled, ham), share(its.spam_missed, spam));
  const names = ["Filter", `Junked, of ${number(ham)} good`, `Missed, of ${number(spam)} spam`];
  const { both_passed, both_junked, only_we_junked, only_other_junked } = trial.unknown;
  const unknown = both_passed + both_junked + only_we_junked + only_other_junked;
  card
    .querySelector(".accuracy")
    .replaceChildren(
      table(names, [row("spamd", trial), row("The other filter", trial.other)]),
      make(
        "p.note",
        "Over the whole trial. ",
        `Untouched or deleted, and counted for neither: ${counted(unknown, "message")}. `,
        `Of those, ${number(only_we_junked)} are spam only to spamd, `,
        `and ${number(only_other_junked)} only to the other.`,
      ),
    );
  const { disagreed, disagreements } = trial;
  const newest =
    disagreed > disagreements.length ? `; the newest ${number(disagreements.length)} are listed` : "";
  card.querySelector("h3").textContent = counted(disagreed, "disagreement") + newest;
  const draw = (shown) => make("ul", ...shown.map(disagreement));
  showSome(card.querySelector(".disagreements"), disagreements, 3, draw, "They agree so far.");
}

function disagreement({ time, user, identity, ours, other, truth, sender, subject }) {
  const link = Object.assign(make("a.line", foreign("subject", subject, "No subject kept")), {
    href: `#search=${identity}`,
  });
  const from = make(
    "span.line.muted",
    foreign("sender", sender, "no sender kept"),
    " → ",
    foreign("user", user),
  );
  const said = `spamd: ${ours}, other: ${other}, user: ${truth}`;
  return make(
    "li.row",
    make("span.about", keyed(`${identity} ${user}`, link), from),
    make("span.aside", make("span", when(time)), said),
  );
}
