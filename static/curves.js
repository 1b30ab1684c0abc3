// The charts of one or more runs. The server downsamples long curves, so zooming in loads more detail.
import { Chart } from "./chart.js";
import { request } from "./requests.js";

const $ = (id) => document.getElementById(id);
const MAIN_CURVE_TITLES = { reward: "Reward", sentence_reward: "Sentence reward", loss: "Loss", kl: "KL", margin: "Margin", accuracy: "Pair accuracy", length: "Length in tokens" };
const titleOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export class Curves {
  #charts = new Map();
  #latestLoadId = 0;
  zoomed = false;

  constructor(runIds, onZoom = (...range) => this.load(...range)) {
    this.runIds = runIds;
    this.onZoom = onZoom;
    $("smoothing").addEventListener("input", () => this.draw());
  }

  /** Replace the data of all charts. Returns the first run's last `seq`, null if a newer load has begun, or undefined if it failed. */
  async load(first, last) {
    const loadId = ++this.#latestLoadId;
    const range = first === undefined ? "" : `?first=${Math.max(Math.floor(first), 0)}&last=${Math.ceil(last)}`;
    const texts = await Promise.all(this.runIds.map((id) => request(`/api/v1/runs/${id}/curves/${range}`)));
    if (loadId !== this.#latestLoadId) return null;
    if (texts.includes(null)) return undefined;
    const responses = texts.map((text) => JSON.parse(text));
    this.zoomed = Boolean(range);
    for (const chart of this.#charts.values()) {
      chart.clear();
      if (!range) chart.unzoom();
    }
    responses.forEach(({ events }, run) => events.forEach((event) => this.add(event, run)));
    this.draw();
    return responses[0].seq;
  }

  get pointCount() {
    return Math.max(0, ...[...this.#charts.values()].map((chart) => chart.pointCount));
  }

  add({ type, step, values, metric, margins }, run = 0) {
    if (type === "step") {
      for (const [name, value] of Object.entries(values)) {
        this.#getOrCreateChart(name, MAIN_CURVE_TITLES[name] ?? titleOf(name), { order: Object.keys(MAIN_CURVE_TITLES).indexOf(name) }).add(run, step, value);
      }
    } else if (type === "check") {
      for (const [name, value] of Object.entries(values)) {
        const subject = name === "score" ? metric : name;
        const order = { score: 20, length_ratio: 21, span_f1: 20, planted_f1: 21 }[name] ?? -1;
        this.#getOrCreateChart(`check-${subject}`, `Held-out ${subject.replaceAll("_", " ").replace("planted f1", "synthetic-error f1").replace("f1", "F1")}`, { order, sparse: true }).add(run, step, value);
      }
    } else if (type === "margins") {
      const sorted = margins.toSorted((a, b) => a - b);
      const quartiles = [0.5, 0.25, 0.75].map((quantile) => sorted[Math.floor(quantile * sorted.length)]);
      this.#getOrCreateChart("margins", "Held-out margin", { order: 22, sparse: true }).add(run, step, ...quartiles);
    }
  }

  draw() {
    for (const chart of this.#charts.values()) chart.draw(Number($("smoothing").value));
  }

  #getOrCreateChart(name, title, options) {
    if (!this.#charts.has(name)) {
      if (options.order < 0) $("more-curves-section").hidden = false;
      const parent = $(options.order < 0 ? "more-curves" : "curves");
      this.#charts.set(name, new Chart(parent, name, title, { ...options, runCount: this.runIds.length, onZoom: this.onZoom }));
    }
    return this.#charts.get(name);
  }
}
