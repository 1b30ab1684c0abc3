import { request } from "./requests.js";

const form = document.getElementById("new-run");
const shownMethod = () => form.elements.shown_method.value;
const post = (fields, show) => request(location.pathname, [...fields, ["show", show]]);

// The fields are kept in this page's history entry, so Back and reload bring them back. That also
// stops the browser from asking to send the form again.
function remember() {
  const fields = new FormData(form);
  fields.set("method", shownMethod());
  history.replaceState({ fields: [...fields] }, "", location.href);
}

async function restore(fields) {
  form.inert = true;
  const html = await post(fields, "fields");
  form.inert = false;
  if (html === null) return;
  form.innerHTML = html;
  htmx.process(form);
}

// Show the licences, the memory estimate and a sweep's size. The hub can be slow, so responses may
// arrive out of order; only the response to the latest request is used.
let latestRequestId = 0;

async function showLaunchInfo() {
  const requestId = ++latestRequestId;
  const html = await post(new FormData(form), "launch_info");
  if (requestId === latestRequestId) document.getElementById("launch-info").innerHTML = html ?? "";
}

form.addEventListener("input", remember);
form.addEventListener("change", ({ target }) => {
  // Each method has its own options, so choosing one asks the server for its form.
  if (target.name === "method") form.submit();
  else showLaunchInfo();
});
// After Back, the browser may show the page as it was left, with the next page's method chosen.
addEventListener("pageshow", () => (form.elements.method.value = shownMethod()));

if (history.state?.fields) await restore(history.state.fields);
else if ("posted" in form.dataset) remember();
form.querySelector("[aria-invalid]")?.focus();
showLaunchInfo();
