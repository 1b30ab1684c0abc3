// Every page loads this. It shows the failure of any request that htmx or `request` makes.
const notice = document.getElementById("request-error");
const failures = new Map(); // by path, so that a poll that succeeds does not hide a save that failed

function describe(status) {
  if (!status) return "The server could not be reached. Check your connection.";
  if (status === 401) return "Your session has ended.";
  if (status === 403) return "The server did not allow the request.";
  if (status === 404 || status === 409) return "This no longer exists on the server. It may have been deleted.";
  if (status === 507) return "The server's disk is full.";
  return `The server could not do this (error ${status}).`;
}

/** Record how a request ended. A `status` of 0 means that there was no answer. */
function report(url, status) {
  const { pathname } = new URL(url, location.href);
  failures.delete(pathname);
  if (!status || status >= 400) failures.set(pathname, status);
  const latest = [...failures.values()].at(-1);
  notice.hidden = !failures.size;
  const text = failures.size ? `${describe(latest)} This page may be out of date, and your last change may not be saved.` : "";
  // A screen reader would announce the same text again after every failed poll.
  if (notice.firstElementChild.textContent !== text) notice.firstElementChild.textContent = text;
  notice.querySelector("a").hidden = latest !== 401;
}

/** Signing in again changes the token, so the one in the page may be too old. */
const csrfToken = () => document.cookie.match(/(?:^|; )csrftoken=([^;]+)/)?.[1] ?? "";

/** Like `fetch`, but a failure is shown on the page, and gives null. With `fields`, it is a POST. */
export async function request(url, fields) {
  const body = fields && new URLSearchParams(fields);
  body?.set("csrfmiddlewaretoken", csrfToken());
  try {
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers: { "HX-Request": "true" } });
    const text = await response.text();
    report(url, response.status);
    return response.ok ? text : null;
  } catch {
    report(url, 0);
    return null;
  }
}

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb === "post") detail.parameters.csrfmiddlewaretoken = csrfToken();
});

// The listener is on the request itself, because its element may have left the page when it ends.
document.addEventListener("htmx:beforeSend", ({ detail: { xhr, pathInfo } }) => {
  for (const type of ["load", "error", "timeout"]) xhr.addEventListener(type, () => report(pathInfo.requestPath, xhr.status));
});

notice.querySelector("button").addEventListener("click", () => {
  failures.clear();
  notice.hidden = true;
});

// The server ignores a repeated form. But a second click would also restart an upload, and would
// replace a page that shows a new token.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.form?.getAttribute("method") === "post") event.preventDefault();
});
