"use strict";

// The charts whose x is time show one span of it, chosen by mouse, finger or button.

const SPANS = { Day: 1, Week: 7, Month: 31, Year: 366, "5 years": 1827 }; // in days
const SLOP = 6; // in pixels: a finger that moves less has no direction yet

class TimeAxis {
  charts = new Map(); // each with its traces' places on the scale
  whole = [Infinity, -Infinity];
  shortest = Infinity; // two bars

  constructor(scale) {
    this.scale = scale;
  }

  static suits({ data, layout }) {
    const x = data[0]?.x?.[0];
    return layout.xaxis?.type !== "category" && typeof x === "string" && /^\d{4}-\d\d-\d\d/.test(x);
  }

  add(chart, { data, layout }) {
    const places = data.map((trace) => trace.x.map((x) => this.scale.placeOf(moment(x))));
    this.charts.set(chart, places);
    for (const place of places.flat()) {
      this.whole = [Math.min(this.whole[0], place), Math.max(this.whole[1], place)];
    }
    for (let i = 1; i < places[0].length; i++) {
      this.shortest = Math.min(this.shortest, 2 * (places[0][i] - places[0][i - 1]) || Infinity);
    }
    this.scale.adapt({ data, layout }, places);
    layout.yaxis = { ...layout.yaxis, fixedrange: true };
    // Equal margins keep a date at the same place in charts that stand one above another.
    layout.margin = { l: 58, ...layout.margin };
  }

  // Once the charts are drawn.
  async start() {
    if (!this.charts.size) return;
    await this.show(...this.whole);
    for (const chart of this.charts.keys()) {
      chart.on("plotly_relayout", (change) => {
        if ("xaxis.range[0]" in change) this.show(...chart.layout.xaxis.range.map(this.scale.fromPlotly));
      });
      // plotly takes two fingers that lift for a double click.
      let pointer;
      chart.addEventListener("pointerdown", (event) => (pointer = event.pointerType), true);
      chart.on("plotly_doubleclick", () => pointer === "mouse" && this.show(...this.whole));
      this.followFingers(chart);
      if (chart.parentElement.classList.contains("wide")) this.addButtons(chart);
    }
  }

  show(from, to) {
    const [first, last] = this.whole;
    const length = Math.min(Math.max(to - from, this.shortest), last - first) || DAY;
    from = Math.max(first, Math.min((from + to - length) / 2, last - length));
    this.span = [from, from + length];
    const range = this.span.map(this.scale.toPlotly);
    return Promise.all(
      [...this.charts].map(([chart, places]) =>
        Plotly.relayout(chart, { "xaxis.range": range, ...this.ticks(chart), ...this.heights(chart, places) }),
      ),
    );
  }

  ticks(chart) {
    if (!this.span || !this.charts.has(chart)) return {};
    const [from, to] = this.span;
    return this.scale.ticks(chart, this.span, ((to - from) * TICK_ROOM) / Math.max(chart.clientWidth, TICK_ROOM));
  }

  // The range of y that fits what is in view.
  heights(chart, places) {
    const [from, to] = this.span;
    const { type, rangemode } = chart.layout.yaxis;
    let [low, high] = [Infinity, -Infinity];
    chart.data.forEach((trace, k) => {
      if (trace.type === "heatmap" || trace.visible === "legendonly") return;
      const reach = trace.mode === "markers" ? 0 : 1; // a line also runs to the points just outside
      trace.y.forEach((y, i) => {
        const inView = (places[k][i + reach] ?? places[k][i]) >= from && (places[k][i - reach] ?? places[k][i]) <= to;
        if (y === null || !inView || (type === "log" && y <= 0)) return;
        [low, high] = [Math.min(low, y), Math.max(high, y)];
      });
      if (trace.fill === "tozeroy" || rangemode === "tozero") [low, high] = [Math.min(low, 0), Math.max(high, 0)];
    });
    if (low > high) return {};
    if (type === "log") [low, high] = [Math.log10(low), Math.log10(high)];
    const room = 0.06 * (high - low || Math.abs(high) || 1);
    return { "yaxis.range": [low - room, high + room] };
  }

  addButtons(chart) {
    const row = Object.assign(document.createElement("p"), { className: "spans" });
    const [first, last] = this.whole;
    for (const [label, days] of Object.entries({ ...SPANS, All: Infinity })) {
      const length = days * DAY;
      const before = (place) => this.scale.placeOf(this.scale.timeAt(place) - length);
      if (label !== "All" && (before(last) <= first || length < 4 * this.shortest)) continue;
      const button = Object.assign(document.createElement("button"), { textContent: label });
      button.onclick = () =>
        label === "All" ? this.show(first, last) : this.show(Math.max(first, before(this.span[1])), this.span[1]);
      row.append(button);
    }
    if (row.children.length > 1) chart.previousElementSibling.prepend(row);
  }

  // Two fingers zoom and one slides sideways. The browser keeps a drag up or down, to scroll.
  followFingers(chart) {
    let held, wanted;
    const places = (event) => {
      const { left, width } = chart.querySelector(".nsewdrag").getBoundingClientRect();
      return [...event.touches].map((touch) => (touch.clientX - left) / width);
    };
    const grip = (event) => {
      const { clientX: x, clientY: y } = event.touches[0] ?? {};
      held = { places: places(event), span: this.span, x, y };
    };
    const move = (event) => {
      const { clientX, clientY } = event.touches[0];
      const [across, down] = [Math.abs(clientX - held.x), Math.abs(clientY - held.y)];
      // The way that one finger sets out decides, so that a slanting scroll does not shift the dates.
      if (Math.max(across, down) > SLOP) held.slides ??= across > down;
      if (event.touches.length === 1 && !held.slides) return;
      const [[a, b], [a0, b0], [from, to]] = [places(event), held.places, held.span];
      const length = (to - from) * (b === undefined ? 1 : Math.abs(b0 - a0) / Math.max(Math.abs(b - a), 0.02));
      const start = from + a0 * (to - from) - a * length;
      if (!wanted) requestAnimationFrame(() => this.show(...wanted) && (wanted = null));
      wanted = [start, start + length];
    };
    const options = { capture: true, passive: true };
    chart.addEventListener("touchstart", grip, options);
    chart.addEventListener("touchend", grip, options);
    chart.addEventListener("touchmove", move, options);
  }
}
