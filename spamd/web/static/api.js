// Calls to the API. The token is kept for this tab only, and is taken out of the address bar.

const PATIENCE_SECONDS = { health: 10, undo: 600, redo: 600, mend: 120 };

export class Unauthorized extends Error {}

export function keepToken(linkOrToken) {
  sessionStorage.setItem("token", linkOrToken.split("#token=").pop().trim().split(" ")[0]);
}

export function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
}

/** Every failure is an Error whose message is a plain sentence. A list is sent as a repeated parameter. */
export async function call(method, name, parameters = {}) {
  const token = sessionStorage.getItem("token");
  if (!token) throw new Unauthorized();
  const pairs = Object.entries(parameters).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => [key, one]),
  );
  const response = await fetch(`api/${name}?${new URLSearchParams(pairs)}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURI(token)}` },
    signal: AbortSignal.timeout(1000 * (PATIENCE_SECONDS[name] ?? 30)),
  }).catch(() => {
    throw new Error("spamd does not answer.");
  });
  if (response.status === 401) throw new Unauthorized("That token is not the right one.");
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (typeof answer?.error === "string") throw new Error(sentence(answer.error));
  throw new Error(`spamd does not answer: a server in front of it replied with status ${response.status}.`);
}

export const sentence = (text) =>
  text.replace(/^(?!spamd)./, (first) => first.toUpperCase()).replace(/[^.]$/, "$&.");
