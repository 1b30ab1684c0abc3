// The charts of some runs. The server thins a long curve, so zooming in asks it for more detail.
import { Chart } from "./chart.js";

const $ = (id) => document.getElementById(id);
const MAIN = { reward: "Reward", sentence_reward: "Sentence reward", loss: "Loss", kl: "KL", margin: "Margin", accuracy: "Pair accuracy", length: "Length in tokens" };
const titleOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export class Curves {
  #charts = new Map();
  #loads = 0;
  zoomed = false;

  constructor(runs, onZoom = (...range) => this.load(...range)) {
    this.runs = runs;
    this.onZoom = onZoom;
    $("smoothing").addEventListener("input", () => this.draw());
  }

  /** Replace all that is drawn. Gives the first run's last `seq`, or null if a newer load has begun. */
  async load(first, last) {
    const mine = ++this.#loads;
    const range = first === undefined ? "" : `?first=${Math.max(Math.floor(first), 0)}&last=${Math.ceil(last)}`;
    const found = await Promise.all(this.runs.map(async (id) => (await fetch(`/api/v1/runs/${id}/curves/${range}`)).json()));
    if (mine !== this.#loads) return null;
    this.zoomed = Boolean(range);
    for (const chart of this.#charts.values()) {
      chart.clear();
      if (!range) chart.unzoom();
    }
    found.forEach(({ events }, run) => events.forEach((event) => this.add(event, run)));
    this.draw();
    return found[0].seq;
  }

  get points() {
    return Math.max(0, ...[...this.#charts.values()].map((chart) => chart.points));
  }

  add({ type, step, values, metric, margins }, run = 0) {
    if (type === "step") {
      for (const [name, value] of Object.entries(values)) {
        this.#chart(name, MAIN[name] ?? titleOf(name), { order: Object.keys(MAIN).indexOf(name) }).add(run, step, value);
      }
    } else if (type === "check") {
      for (const [name, value] of Object.entries(values)) {
        const subject = name === "score" ? metric : name;
        const order = { score: 20, length_ratio: 21, span_f1: 20, planted_f1: 21 }[name] ?? -1;
        this.#chart(`check-${subject}`, `Held-out ${subject.replaceAll("_", " ").replace("f1", "F1")}`, { order, sparse: true }).add(run, step, value);
      }
    } else if (type === "margins") {
      const sorted = margins.toSorted((a, b) => a - b);
      const quartiles = [0.5, 0.25, 0.75].map((share) => sorted[Math.floor(share * sorted.length)]);
      this.#chart("margins", "Held-out margin", { order: 22, sparse: true }).add(run, step, ...quartiles);
    }
  }

  draw() {
    for (const chart of this.#charts.values()) chart.draw(Number($("smoothing").value));
  }

  #chart(name, title, options) {
    if (!this.#charts.has(name)) {
      if (options.order < 0) $("health").hidden = false;
      const parent = $(options.order < 0 ? "more-curves" : "curves");
      this.#charts.set(name, new Chart(parent, name, title, { ...options, runs: this.runs.length, onZoom: this.onZoom }));
    }
    return this.#charts.get(name);
  }
}
