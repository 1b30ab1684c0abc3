// Each method has its own options, so choosing one asks the server for its form.
document.getElementById("id_method").addEventListener("change", (event) => event.target.form.submit());
document.querySelector("[aria-invalid]")?.focus();

// The licences, and a sweep's size. The hub may be slow to answer, so only the last request counts.
const form = document.getElementById("new-run");
let asked = 0;

async function showLaunchInfo() {
  const mine = ++asked;
  const body = new URLSearchParams([...new FormData(form), ["show", "launch_info"]]);
  try {
    const response = await fetch(location.pathname, { method: "POST", body, redirect: "error" });
    const html = await response.text();
    if (response.ok && mine === asked) document.getElementById("launch-info").innerHTML = html;
  } catch {
    // The page is being left, or the server is; launching will say so.
  }
}

form.addEventListener("change", showLaunchInfo);
showLaunchInfo();
