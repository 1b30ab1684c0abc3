// A uPlot chart of one quantity over the training steps of one or more runs.

const HEIGHT = 150;
const COLOUR_COUNT = 8;
const SERIES_PER_RUN = 4; // raw values, smoothed values, and the top and bottom of the band
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const numberFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const format = (value) =>
  value == null ? "not a number" : value && Math.abs(value) < 1e-3 ? value.toExponential(1) : numberFormat.format(value);

/** A canvas cannot read CSS variables, so a temporary element is used to resolve them. */
function colour(name, percent = 100) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `color-mix(in srgb, var(--${name}) ${percent}%, transparent)`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** An exponential moving average, with bias correction. */
function smooth(values, weight) {
  let total = 0;
  let totalWeight = 0;
  return values.map((value) => {
    if (value == null) return null;
    total = weight * total + value;
    totalWeight = weight * totalWeight + 1;
    return total / totalWeight;
  });
}

/** Without padding, uPlot generates ticks forever for a curve that varies only by rounding errors. */
function paddedRange(_, low, high) {
  const margin = Math.max((high - low) / 10, Math.abs(high) / 200) || 0.5;
  return [low - margin, high + margin];
}

export class Chart {
  #lines;
  #zoomed = false;

  /** A `sparse` chart has a point for each checkpoint, and is not smoothed. */
  constructor(parent, name, title, { order, sparse = false, runCount, onZoom }) {
    this.runCount = runCount;
    this.clear();
    this.sparse = sparse;
    this.element = parent.appendChild(document.createElement("figure"));
    this.element.className = runCount > 1 ? "card chart several" : "card chart";
    this.element.dataset.curve = name;
    this.element.style.order = order;
    this.element.innerHTML = '<header><h3></h3><span class="muted"></span></header><div></div>';
    this.element.querySelector("h3").textContent = title;
    const container = this.element.lastChild;
    const size = () => ({ width: container.clientWidth || 300, height: HEIGHT }); // the width is 0 inside a closed <details>
    const axis = { stroke: () => colour("muted"), grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false }, font: "11px system-ui" };
    const colourName = (run) => (runCount > 1 ? `line-${run % COLOUR_COUNT}` : sparse ? "second" : "accent");
    const seriesDefaults = { spanGaps: runCount > 1, points: { show: false } };
    const seriesOf = (run) => [
      { ...seriesDefaults, stroke: () => colour(colourName(run), runCount > 1 ? 15 : 30), width: 1 },
      { ...seriesDefaults, stroke: () => colour(colourName(run)), width: 2, points: { show: sparse } },
      { ...seriesDefaults, stroke: "transparent" },
      { ...seriesDefaults, stroke: "transparent" },
    ];
    this.plot = new uPlot(
      {
        ...size(),
        padding: [8, 10, 0, 0],
        legend: { show: false },
        cursor: { y: false, sync: { key: "steps" }, points: { show: false } },
        scales: { x: { time: false, range: (_, low, high) => [low, Math.max(high, low + 1)] }, y: { range: paddedRange } },
        axes: [
          { ...axis, size: 24, incrs: [0, 1, 2, 3, 4, 5, 6, 7].flatMap((n) => [1, 2, 5].map((m) => m * 10 ** n)) },
          { ...axis, size: 46, values: (_, ticks) => ticks.map(format) },
        ],
        series: [{}, ...Array.from({ length: runCount }, (_, run) => seriesOf(run)).flat()],
        bands: Array.from({ length: runCount }, (_, run) => ({ series: [SERIES_PER_RUN * run + 3, SERIES_PER_RUN * run + 4], fill: () => colour(colourName(run), 20) })),
        hooks: {
          setCursor: [(plot) => this.#showValuesAt(plot.cursor.idx)],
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
      Array.from({ length: SERIES_PER_RUN * runCount + 1 }, () => []),
      container,
    );
    container.addEventListener("dblclick", () => onZoom?.());
    new ResizeObserver(() => this.plot.setSize(size())).observe(container);
    darkMode.addEventListener("change", () => this.plot.redraw(false, true));
  }

  clear() {
    this.#lines = Array.from({ length: this.runCount }, () => ({ steps: [], values: [], lows: [], highs: [] }));
  }

  unzoom() {
    this.#zoomed = false;
  }

  get pointCount() {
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
    this.element.dataset.points = this.pointCount;
    this.#showValuesAt(this.plot.cursor.idx);
  }

  #showValuesAt(index) {
    const [steps, ...columns] = this.plot.data;
    index ??= steps.length - 1;
    if (index < 0) return;
    const values = columns.filter((_, column) => column % SERIES_PER_RUN === 0).map((column) => column[index]);
    const texts = values.filter((value) => value !== undefined).map(format);
    this.element.querySelector("span").textContent = `${texts.slice(0, 3).join(", ")} at step ${steps[index]}`;
  }
}
