// The live run page. The WebSocket continues from the last event in the curves, so no event is missed
// after a reload or a lost connection. The server renders all text as HTML.
import { Curves } from "./curves.js";

const $ = (id) => document.getElementById(id);
const REFRESH_MS = 800;
const CLOSE_FORBIDDEN = 4403;
const MAX_POINTS = 5000; // above this, the curves are loaded again in downsampled form

const runId = $("state").dataset.run;
const curves = $("curves") && new Curves([runId], loadAndListen);
const stale = new Set(); // the parts of the page that the next refresh updates
let lastSeq = Number($("state").dataset.seq);
let socket = null;
let refreshTimer = null;
let retryTimer = null;

function refresh() {
  refreshTimer = null;
  if (stale.delete("curves")) curves?.draw();
  if (stale.delete("state")) htmx.trigger($("state"), "refresh");
  if ($("samples") && !$("pause").checked && stale.delete("samples")) htmx.trigger($("samples"), "refresh");
}

function markStale(...parts) {
  for (const part of parts) stale.add(part);
  refreshTimer ??= setTimeout(refresh, REFRESH_MS);
}

/** Load the curves, for all steps or a range of steps, and then listen for later events. */
async function loadAndListen(...range) {
  if (socket) socket.onmessage = socket.onclose = null;
  socket?.close();
  clearTimeout(retryTimer);
  const seq = curves ? await curves.load(...range) : lastSeq;
  if (seq === null) return;
  if (seq === undefined) {
    $("offline").hidden = false;
    retryTimer = setTimeout(loadAndListen, 2000);
    return;
  }
  if (seq > lastSeq) markStale("state", "samples");
  lastSeq = seq;
  connect();
}

function connect(delay = 500) {
  const scheme = location.protocol === "https:" ? "wss" : "ws";
  socket = new WebSocket(`${scheme}://${location.host}/ws/runs/${runId}/?after=${lastSeq}`);
  socket.onopen = () => {
    $("offline").hidden = true;
    delay = 500;
  };
  socket.onmessage = (message) => {
    const event = JSON.parse(message.data);
    lastSeq = event.seq;
    if (curves && !curves.zoomed) curves.add(event);
    markStale("curves", ["samples", "held_out"].includes(event.type) ? "samples" : "state");
    if (event.type === "status") markStale("samples");
    // A resumed run replaces some earlier events, so the curves are loaded again.
    if (event.status === "running" || curves?.pointCount > MAX_POINTS) loadAndListen();
  };
  socket.onclose = ({ code }) => {
    if (code === CLOSE_FORBIDDEN) return location.reload();
    $("offline").hidden = false;
    retryTimer = setTimeout(() => connect(Math.min(delay * 2, 5000)), delay);
  };
}

if ($("samples")) {
  const showRewards = () => $("samples").classList.toggle("rewards", $("show-rewards").checked);
  $("show-rewards").addEventListener("change", showRewards);
  showRewards();
  $("pause").addEventListener("change", refresh);
}
loadAndListen();
