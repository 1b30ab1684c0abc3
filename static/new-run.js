// Each method has its own options, so choosing one asks the server for its form.
document.getElementById("id_method").addEventListener("change", (event) => event.target.form.submit());
document.querySelector("[aria-invalid]")?.focus();

// Show the licences, the memory estimate and a sweep's size. The hub can be slow, so responses may
// arrive out of order; only the response to the latest request is used.
const form = document.getElementById("new-run");
let latestRequestId = 0;

async function showLaunchInfo() {
  const requestId = ++latestRequestId;
  const body = new URLSearchParams([...new FormData(form), ["show", "launch_info"]]);
  try {
    const response = await fetch(location.pathname, { method: "POST", body, redirect: "error" });
    const html = await response.text();
    if (response.ok && requestId === latestRequestId) document.getElementById("launch-info").innerHTML = html;
  } catch {
    // The user is leaving the page, or the server is down, which launching will report.
  }
}

form.addEventListener("change", showLaunchInfo);
showLaunchInfo();
