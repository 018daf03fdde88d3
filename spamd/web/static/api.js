// Calls to the API. The token is kept for this tab only, and is taken out of the address bar.

export class Unauthorized extends Error {}

export function keepToken(linkOrToken) {
  sessionStorage.setItem("token", linkOrToken.split("#token=").pop().trim().split(" ")[0]);
}

export function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
}

export async function call(method, name, parameters = {}) {
  const token = sessionStorage.getItem("token");
  if (!token) throw new Unauthorized();
  const response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURI(token)}` },
  }).catch(() => {
    throw new Error("spamd does not answer.");
  });
  if (response.status === 401) throw new Unauthorized("That token is not the right one.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
