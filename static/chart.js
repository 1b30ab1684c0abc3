// One quantity over the steps of one run or several, drawn with uPlot.

const HEIGHT = 150;
const COLOURS = 8;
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
  #lines;
  #zoomed = false;

  /** A `sparse` chart has a point for each checkpoint, and is not smoothed. */
  constructor(parent, name, title, { order, sparse = false, runs, onZoom }) {
    this.runs = runs;
    this.clear();
    this.sparse = sparse;
    this.element = parent.appendChild(document.createElement("figure"));
    this.element.className = runs > 1 ? "card chart several" : "card chart";
    this.element.dataset.curve = name;
    this.element.style.order = order;
    this.element.innerHTML = '<header><h3></h3><span class="muted"></span></header><div></div>';
    this.element.querySelector("h3").textContent = title;
    const frame = this.element.lastChild;
    const size = () => ({ width: frame.clientWidth || 300, height: HEIGHT }); // it may be folded away
    const axis = { stroke: () => colour("muted"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false }, font: "11px system-ui" };
    const hue = (run) => (runs > 1 ? `line-${run % COLOURS}` : sparse ? "second" : "accent");
    const plain = { spanGaps: runs > 1, points: { show: false } };
    const seriesOf = (run) => [
      { ...plain, stroke: () => colour(hue(run), runs > 1 ? 15 : 30), width: 1 },
      { ...plain, stroke: () => colour(hue(run)), width: 2, points: { show: sparse } },
      { ...plain, stroke: "transparent" },
      { ...plain, stroke: "transparent" },
    ];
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
        series: [{}, ...Array.from({ length: runs }, (_, run) => seriesOf(run)).flat()],
        bands: Array.from({ length: runs }, (_, run) => ({ series: [4 * run + 3, 4 * run + 4], fill: () => colour(hue(run), 20) })),
        hooks: {
          setCursor: [(plot) => this.#readOut(plot.cursor.idx)],
          setSelect: [
            (plot) => {
              const { left, width } = plot.select;
              if (!width) return;
              this.#zoomed = true;
              onZoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
            },
          ],
        },
      },
      Array.from({ length: 4 * runs + 1 }, () => []),
      frame,
    );
    frame.addEventListener("dblclick", () => onZoom?.());
    new ResizeObserver(() => this.plot.setSize(size())).observe(frame);
    dark.addEventListener("change", () => this.plot.redraw(false, true));
  }

  clear() {
    this.#lines = Array.from({ length: this.runs }, () => ({ steps: [], values: [], lows: [], highs: [] }));
  }

  unzoom() {
    this.#zoomed = false;
  }

  get points() {
    return this.#lines[0].steps.length;
  }

  add(run, step, value, low = null, high = null) {
    const line = this.#lines[run];
    line.steps.push(step);
    line.values.push(value);
    line.lows.push(low);
    line.highs.push(high);
  }

  draw(smoothing) {
    const tables = this.#lines.map(({ steps, values, lows, highs }) => [steps, values, this.sparse ? values : smooth(values, smoothing), highs, lows]);
    this.plot.setData(uPlot.join(tables), !this.#zoomed);
    if (this.#zoomed) this.plot.redraw();
    this.element.dataset.points = this.points;
    this.#readOut(this.plot.cursor.idx);
  }

  #readOut(index) {
    const [steps, ...columns] = this.plot.data;
    index ??= steps.length - 1;
    if (index < 0) return;
    const values = columns.filter((_, column) => column % 4 === 0).map((column) => column[index]);
    const shown = values.filter((value) => value !== undefined).map(format);
    this.element.querySelector("span").textContent = `${shown.slice(0, 3).join(", ")} at step ${steps[index]}`;
  }
}
