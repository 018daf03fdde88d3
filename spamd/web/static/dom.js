// Building the page. Text only ever enters it as text nodes, so nothing from mail can become markup.

export const byId = (id) => document.getElementById(id);

/** An element, from "tag.class.class" and its children. */
export function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

export function button(name, text, onclick) {
  return Object.assign(make(name, text), { type: "button", onclick });
}

/** Text that a stranger wrote: its writing direction must not affect what is around it. */
export function foreign(kind, text, absent) {
  return Object.assign(make(text ? `bdi.${kind}` : `bdi.${kind}.muted`, text || absent), { title: text });
}

export const number = (n) => n.toLocaleString();
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, whole) =>
  (whole ? part / whole : 0).toLocaleString([], { style: "percent", maximumSignificantDigits: 2 });

export function when(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

/** Show the first few items with `draw`, and a button for the rest. */
export function showSome(place, items, few, draw, absent) {
  const shown = place.dataset.all ? items : items.slice(0, few);
  place.replaceChildren(items.length ? draw(shown) : make("p.empty", absent));
  if (shown.length === items.length) return;
  place.append(
    button("button.more", `Show all ${number(items.length)}`, () => {
      place.dataset.all = "yes";
      showSome(place, items, few, draw, absent);
      place.querySelectorAll("summary, button")[few]?.focus();
    }),
  );
}
