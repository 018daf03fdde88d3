// Stacked bar charts. The legend gives the totals, or the bar that the pointer or the arrow keys have chosen.

import { keyed, make, number, redraw, sum } from "./dom.js";

const HOUR = 3600;
const WIDEST_SCORE = 20;

/** `bars` are {label, tick, ham, spam}; `names` are what the legend calls the two. */
function chart(place, title, names, bars) {
  const top = roundUp(Math.max(...bars.map((bar) => bar.ham + bar.spam)));
  const legend = make("p.legend");
  const columns = bars.map((bar) => {
    const column = make("div.bar");
    for (const kind of ["ham", "spam"].filter((kind) => bar[kind])) {
      column.appendChild(make(`i.${kind}`)).style.height = `${(100 * bar[kind]) / top}%`;
    }
    if (bar.tick !== undefined) column.append(make("span.tick", bar.tick));
    column.classList.toggle("threshold", Boolean(bar.threshold));
    return column;
  });
  const plot = keyed("plot", make("div.plot", ...columns));
  let chosen = null;
  function choose(index) {
    columns[chosen]?.classList.remove("chosen");
    chosen = place.chosen = index;
    columns[chosen]?.classList.add("chosen");
    const bar = bars[chosen] ?? { label: "", ham: sum(bars, "ham"), spam: sum(bars, "spam") };
    const key = (kind) => make("span", make(`i.${kind}`), `${names[kind]} `, make("b", number(bar[kind])));
    legend.replaceChildren(key("ham"), key("spam"), make("span.moment", bar.label));
  }
  const last = bars.length - 1;
  columns.forEach((column, index) => (column.onpointerenter = () => choose(index)));
  plot.onmouseleave = plot.onblur = () => choose(null);
  plot.onkeydown = (event) => {
    const next = { ArrowLeft: (chosen ?? last + 1) - 1, ArrowRight: (chosen ?? -1) + 1, Home: 0, End: last };
    if (!(event.key in next)) return;
    event.preventDefault();
    legend.ariaLive = "polite";
    choose(Math.min(Math.max(next[event.key], 0), last));
  };
  Object.assign(plot, { tabIndex: 0, role: "img", ariaLabel: `${title}. The arrow keys read each bar.` });
  const kept = place.chosen < bars.length ? place.chosen : null; // A refresh keeps the reader's bar.
  const scale = [top, top / 2, 0].map((n) => make("span", n.toLocaleString([], { notation: "compact" })));
  redraw(place, legend, make("div.chart", make("div.scale", ...scale), plot));
  choose(kept);
}

/** The next round number whose half is whole. */
function roundUp(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((n) => n * unit).find((n) => n >= most && n % 2 === 0);
}

/** The period in spans of local time: hours for a day, quarters of days for a week, else days. */
function spans({ since, time, hours }) {
  const days = Math.round((time - since) / HOUR / 24);
  const step = days <= 1 ? 1 : days <= 7 ? 6 : 24;
  const counts = new Map(hours.map((hour) => [hour.time, hour]));
  const found = [];
  for (let at = since; at <= time; at += HOUR) {
    const start = new Date(at * 1000);
    if (!found.length || start.getHours() % step === 0) found.push({ ...describe(start, step), hours: [] });
    if (counts.has(at)) found.at(-1).hours.push(counts.get(at));
  }
  return found;
}

function describe(start, step) {
  const say = (format) => start.toLocaleString([], format);
  const day = { month: "short", day: "numeric" };
  const hour = start.getHours();
  if (step === 24) return { label: say(day), tick: !hour && start.getDay() === 1 ? say(day) : undefined };
  const label = say({ weekday: "short", hour: "numeric" });
  if (step === 6) return { label, tick: hour === 12 ? say({ weekday: "short" }) : undefined };
  return { label, tick: hour % 6 ? undefined : say({ hour: "numeric" }) };
}

export function overTime(place, title, names, overview, ham, spam) {
  const bars = spans(overview).map((span) => ({
    ...span,
    ham: sum(span.hours, ham),
    spam: sum(span.hours, spam),
  }));
  chart(place, title, names, bars);
}

export function histogram(place, { scores, required }) {
  const reach = Math.min(
    Math.max(10, ...scores.map((row) => Math.abs(row.score - required) + 1)),
    WIDEST_SCORE,
  );
  const [low, high] = [required - reach, required + reach - 1];
  const bars = [];
  for (let score = low; score <= high; score++) {
    const count = sum(
      scores.filter((row) => Math.min(Math.max(row.score, low), high) === score),
      "count",
    );
    bars.push({
      label:
        score === low ? `below ${score + 1}` : score === high ? `from ${score}` : `${score} to ${score + 1}`,
      tick: (score - required) % (reach > 12 ? 10 : 5) ? undefined : String(score),
      threshold: score === required,
      ham: score < required ? count : 0,
      spam: score < required ? 0 : count,
    });
  }
  chart(place, "Messages by score", { ham: "Ham", spam: "Spam" }, bars);
}
