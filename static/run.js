// The live run page. Curves are drawn from the event log, which the socket replays from the last
// event seen, so a reload or a lost connection leaves no hole. All text comes as HTML from the server.
import { Chart } from "./chart.js";

const $ = (id) => document.getElementById(id);
const MAIN = { reward: "Reward", sentence_reward: "Sentence reward", loss: "Loss", kl: "KL", margin: "Margin", accuracy: "Pair accuracy", length: "Length in tokens" };
const REFRESH_MS = 800;

const charts = new Map();
const stale = new Set(); // what to redraw or fetch next
let seen = 0;
let timer = null;

function chart(name, title, options) {
  if (!charts.has(name)) {
    if (options.order < 0) $("health").hidden = false;
    charts.set(name, new Chart($(options.order < 0 ? "more-curves" : "curves"), name, title, options));
  }
  stale.add("curves");
  return charts.get(name);
}

const titleOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

const handlers = {
  step({ step, values }) {
    for (const [name, value] of Object.entries(values)) {
      chart(name, MAIN[name] ?? titleOf(name), { order: Object.keys(MAIN).indexOf(name) }).add(step, value);
    }
  },
  check({ step, metric, values }) {
    for (const [name, value] of Object.entries(values)) {
      const title = `Held-out ${name === "score" ? metric : name.replaceAll("_", " ")}`;
      const order = { score: 20, length_ratio: 21 }[name] ?? -1;
      chart(`check-${name}`, title, { order, sparse: true }).add(step, value);
    }
  },
  margins({ step, margins }) {
    const sorted = margins.toSorted((a, b) => a - b);
    const [median, low, high] = [0.5, 0.25, 0.75].map((share) => sorted[Math.floor(share * sorted.length)]);
    chart("margins", "Held-out margin", { order: 22, sparse: true }).add(step, median, low, high);
  },
  status({ status }) {
    if (status !== "running") return;
    // A new attempt supersedes all that came before it.
    for (const each of charts.values()) each.element.remove();
    charts.clear();
  },
};

function refresh() {
  timer = null;
  if (stale.delete("curves")) for (const each of charts.values()) each.draw(Number($("smoothing").value));
  if (stale.delete("state")) htmx.trigger($("state"), "refresh");
  if ($("samples") && !$("pause").checked && stale.delete("samples")) htmx.trigger($("samples"), "refresh");
}

function connect(delay = 500) {
  const scheme = location.protocol === "https:" ? "wss" : "ws";
  const socket = new WebSocket(`${scheme}://${location.host}/ws/runs/${$("state").dataset.run}/?after=${seen}`);
  socket.onopen = () => {
    $("offline").hidden = true;
    delay = 500;
  };
  socket.onmessage = (message) => {
    const event = JSON.parse(message.data);
    seen = event.seq;
    handlers[event.type]?.(event);
    const isNews = seen > Number($("state").dataset.seq); // the page came with everything earlier
    if (isNews) stale.add(event.type === "samples" ? "samples" : "state");
    if (isNews && event.type === "status") stale.add("samples");
    timer ??= setTimeout(refresh, isNews ? REFRESH_MS : 30);
  };
  socket.onclose = ({ code }) => {
    if (code === 4403) return location.reload();
    $("offline").hidden = false;
    setTimeout(() => connect(Math.min(delay * 2, 5000)), delay);
  };
}

if ($("samples")) {
  const showRewards = () => $("samples").classList.toggle("rewards", $("show-rewards").checked);
  $("show-rewards").addEventListener("change", showRewards);
  showRewards();
  $("pause").addEventListener("change", refresh);
  $("smoothing").addEventListener("input", () => {
    stale.add("curves");
    refresh();
  });
}
connect();
