// One curve, or a band around one, drawn with uPlot.

const HEIGHT = 150;
const dark = matchMedia("(prefers-color-scheme: dark)");
const number = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const format = (value) =>
  value == null ? "not a number" : value && Math.abs(value) < 1e-3 ? value.toExponential(1) : number.format(value);

/** A canvas cannot read CSS variables, so an element resolves them. */
function colour(name, percent = 100) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `color-mix(in srgb, var(--${name}) ${percent}%, transparent)`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** An exponential moving average, corrected for its start. */
function smooth(values, weight) {
  let total = 0;
  let mass = 0;
  return values.map((value) => {
    if (value == null) return null;
    total = weight * total + value;
    mass = weight * mass + 1;
    return total / mass;
  });
}

/** A flat curve that differs only by rounding would otherwise ask for ticks without end. */
function padded(_, low, high) {
  const margin = Math.max((high - low) / 10, Math.abs(high) / 200) || 0.5;
  return [low - margin, high + margin];
}

export class Chart {
  steps = [];
  values = [];
  lows = [];
  highs = [];
  #zoomed = false;

  /** A `sparse` chart has a point for each checkpoint, and is not smoothed. */
  constructor(parent, name, title, { order = 99, sparse = false } = {}) {
    this.sparse = sparse;
    this.element = parent.appendChild(document.createElement("figure"));
    this.element.className = "card chart";
    this.element.dataset.curve = name;
    this.element.style.order = order;
    this.element.innerHTML = '<header><h3></h3><span class="muted"></span></header><div></div>';
    this.element.querySelector("h3").textContent = title;
    const frame = this.element.lastChild;
    const size = () => ({ width: frame.clientWidth || 300, height: HEIGHT }); // it may be folded away
    const axis = { stroke: () => colour("muted"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false }, font: "11px system-ui" };
    const edge = { stroke: "transparent", points: { show: false } };
    this.plot = new uPlot(
      {
        ...size(),
        padding: [8, 10, 0, 0],
        legend: { show: false },
        cursor: { y: false, sync: { key: "steps" }, points: { show: false } },
        scales: { x: { time: false, range: (_, low, high) => [low, Math.max(high, low + 1)] }, y: { range: padded } },
        axes: [
          { ...axis, size: 24, incrs: [0, 1, 2, 3, 4, 5, 6, 7].flatMap((n) => [1, 2, 5].map((m) => m * 10 ** n)) },
          { ...axis, size: 46, values: (_, ticks) => ticks.map(format) },
        ],
        series: [
          {},
          { stroke: () => colour("accent", 30), width: 1, points: { show: false } },
          { stroke: () => colour(sparse ? "second" : "accent"), width: 2, points: { show: sparse } },
          edge,
          edge,
        ],
        bands: [{ series: [3, 4], fill: () => colour("second", 20) }],
        hooks: {
          setCursor: [(plot) => this.#readOut(plot.cursor.idx)],
          setSelect: [() => (this.#zoomed = true)],
        },
      },
      [[], [], [], [], []],
      frame,
    );
    frame.addEventListener("dblclick", () => (this.#zoomed = false));
    new ResizeObserver(() => this.plot.setSize(size())).observe(frame);
    dark.addEventListener("change", () => this.plot.redraw(false, true));
  }

  add(step, value, low = null, high = null) {
    this.steps.push(step);
    this.values.push(value);
    this.lows.push(low);
    this.highs.push(high);
  }

  draw(smoothing) {
    const line = this.sparse ? this.values : smooth(this.values, smoothing);
    this.plot.setData([this.steps, this.values, line, this.highs, this.lows], !this.#zoomed);
    if (this.#zoomed) this.plot.redraw();
    this.element.dataset.points = this.steps.length;
    this.#readOut(this.plot.cursor.idx);
  }

  #readOut(index) {
    index ??= this.steps.length - 1;
    if (index < 0) return;
    this.element.querySelector("span").textContent = `${format(this.values[index])} at step ${this.steps[index]}`;
  }
}
