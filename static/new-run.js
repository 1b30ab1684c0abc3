import { request } from "./requests.js";

// Each method has its own options, so choosing one asks the server for its form.
document.getElementById("id_method").addEventListener("change", (event) => event.target.form.submit());
document.querySelector("[aria-invalid]")?.focus();

// Show the licences, the memory estimate and a sweep's size. The hub can be slow, so responses may
// arrive out of order; only the response to the latest request is used.
const form = document.getElementById("new-run");
let latestRequestId = 0;

async function showLaunchInfo() {
  const requestId = ++latestRequestId;
  const html = await request(location.pathname, [...new FormData(form), ["show", "launch_info"]]);
  if (requestId === latestRequestId) document.getElementById("launch-info").innerHTML = html ?? "";
}

form.addEventListener("change", showLaunchInfo);
showLaunchInfo();
