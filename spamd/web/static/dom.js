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

export function table(names, rows) {
  const head = make("tr", ...names.map((name) => make(name ? "th" : "td", name)));
  return make("table", make("thead", head), make("tbody", ...rows));
}

/** Text that a stranger wrote: its writing direction must not affect what is around it. */
export function foreign(kind, text, absent) {
  return Object.assign(make(text ? `bdi.${kind}` : `bdi.${kind}.muted`, text || absent), { title: text });
}

export const number = (n) => n.toLocaleString();
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (rows, name) => rows.reduce((total, row) => total + row[name], 0);

/** Only all of the whole is 100%. */
export function percent(part, whole) {
  const share = whole ? part / whole : 0;
  const digits =
    share < 0.99 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 1, roundingMode: "floor" };
  return share.toLocaleString([], { style: "percent", ...digits });
}

export function when(seconds, dated = false) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const day = today && !dated ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
}

/** Name an element, so that `redraw` can give the focus to its successor. */
export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/** Focus the element with this key; if it has gone, the heading of its section. */
export function refocus(place, key) {
  const found = [...place.querySelectorAll("[data-key]")].find((it) => it.dataset.key === key);
  const target = found ?? Object.assign(place.closest("section").querySelector("h2"), { tabIndex: -1 });
  target.focus({ preventScroll: true });
}

export function redraw(place, ...children) {
  const focused = place.contains(document.activeElement) && document.activeElement;
  place.replaceChildren(...children);
  if (focused) refocus(place, focused.dataset.key);
}

/** Show the first few items with `draw`, and a button for the rest. */
export function showSome(place, items, few, draw, absent) {
  const shown = place.dataset.all ? items : items.slice(0, few);
  const more = button("button.more", `Show all ${number(items.length)}`, () => {
    place.dataset.all = "yes";
    showSome(place, items, few, draw, absent);
    place.querySelectorAll("[data-key]")[few]?.focus();
  });
  const rest = shown.length < items.length ? [keyed("more", more)] : [];
  redraw(place, items.length ? draw(shown) : make("p.empty", absent), ...rest);
}
