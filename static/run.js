// The live run page. The socket goes on from the last event that the curves hold, so a reload or a
// lost connection leaves no hole. All text comes as HTML from the server.
import { Curves } from "./curves.js";

const $ = (id) => document.getElementById(id);
const REFRESH_MS = 800;
const MOST_POINTS = 5000; // past this, the server thins the curves again

const run = $("state").dataset.run;
const curves = $("curves") && new Curves([run], follow);
const stale = new Set(); // what to redraw or fetch next
let seen = Number($("state").dataset.seq);
let socket = null;
let timer = null;
let retry = null;

function refresh() {
  timer = null;
  if (stale.delete("curves")) curves?.draw();
  if (stale.delete("state")) htmx.trigger($("state"), "refresh");
  if ($("samples") && !$("pause").checked && stale.delete("samples")) htmx.trigger($("samples"), "refresh");
}

function touch(...parts) {
  for (const part of parts) stale.add(part);
  timer ??= setTimeout(refresh, REFRESH_MS);
}

/** Load the curves, all or a range of steps, and listen from there. */
async function follow(...range) {
  if (socket) socket.onmessage = socket.onclose = null;
  socket?.close();
  clearTimeout(retry);
  try {
    const seq = curves ? await curves.load(...range) : seen;
    if (seq === null) return;
    if (seq > seen) touch("state", "samples");
    seen = seq;
    connect();
  } catch {
    $("offline").hidden = false;
    retry = setTimeout(follow, 2000);
  }
}

function connect(delay = 500) {
  const scheme = location.protocol === "https:" ? "wss" : "ws";
  socket = new WebSocket(`${scheme}://${location.host}/ws/runs/${run}/?after=${seen}`);
  socket.onopen = () => {
    $("offline").hidden = true;
    delay = 500;
  };
  socket.onmessage = (message) => {
    const event = JSON.parse(message.data);
    seen = event.seq;
    if (curves && !curves.zoomed) curves.add(event);
    touch("curves", ["samples", "held_out"].includes(event.type) ? "samples" : "state");
    if (event.type === "status") touch("samples");
    // A new attempt supersedes some of what came before it.
    if (event.status === "running" || curves?.points > MOST_POINTS) follow();
  };
  socket.onclose = ({ code }) => {
    if (code === 4403) return location.reload();
    $("offline").hidden = false;
    retry = setTimeout(() => connect(Math.min(delay * 2, 5000)), delay);
  };
}

if ($("samples")) {
  const showRewards = () => $("samples").classList.toggle("rewards", $("show-rewards").checked);
  $("show-rewards").addEventListener("change", showRewards);
  showRewards();
  $("pause").addEventListener("change", refresh);
}
follow();
