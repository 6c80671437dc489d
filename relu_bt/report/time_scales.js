"use strict";

// Where a time lies along an axis, its place, and how it is labelled there. Both are in milliseconds.

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const TICK_ROOM = 100; // in pixels

// Times are on the bars' own clock, which plotly treats as UTC.
const moment = (text) => Date.parse(text.length > 10 ? `${text.replace(" ", "T")}Z` : text);
const textOf = (time) => new Date(time).toISOString().slice(0, -1);
const dateOf = (time) => textOf(time).slice(0, 10);
const clockOf = (time) => textOf(time).slice(11, time % MINUTE ? 19 : 16);
const weekdayOf = (time) => new Date(time).toUTCString().slice(0, 3);
const isDaily = (times) => times.length > 1 && times.every((t, i) => !i || t - times[i - 1] > 0.9 * DAY);
const numeral = (place) => String(place).replace("-", "\u2212"); // as plotly writes it

// Every moment has its place: plotly's own axis of dates.
class Calendar {
  placeOf = (time) => time;
  timeAt = (place) => place;
  toPlotly = textOf;
  fromPlotly = moment;
  dailyAxes = new Set(); // but for those with ticks of their own

  adapt({ layout }, [times]) {
    const daily = isDaily(times);
    const seconds = times.some((time) => time % MINUTE) ? ":%S" : "";
    layout.xaxis = {
      hoverformat: daily ? "%a %Y-%m-%d" : `%a %Y-%m-%d %H:%M${seconds}`,
      tickformatstops: [
        { dtickrange: [null, DAY - 1], value: `%H:%M${seconds}\n%Y-%m-%d` },
        { dtickrange: [DAY, 27 * DAY], value: "%Y-%m-%d" },
      ],
      ...layout.xaxis,
    };
    if (daily && !layout.xaxis.dtick && !layout.xaxis.tickvals) this.dailyAxes.add(layout.xaxis);
  }

  // Left to itself, plotly would mark the hours between daily bars.
  ticks({ layout }, span, room) {
    if (!this.dailyAxes.has(layout.xaxis)) return {};
    return room < DAY ? { "xaxis.tickmode": "linear", "xaxis.dtick": DAY } : { "xaxis.tickmode": "auto" };
  }
}

// Each gives the first round time after a time, and is listed with about how far those lie apart.
const every = (length, from = 0) => [length, (time) => from + length * (1 + Math.floor((time - from) / length))];
const everyMonths = (count) => [
  count * 30 * DAY,
  (time) => {
    const date = new Date(time);
    return Date.UTC(0, count * (1 + Math.floor((12 * (date.getUTCFullYear() - 1900) + date.getUTCMonth()) / count)));
  },
];
const FIRST_MONDAY = 4 * DAY;
const ROUND_TIMES = [
  ...[1, 5, 15, 30].map((seconds) => every(1000 * seconds)),
  ...[1, 2, 5, 15, 30, 60, 120, 180, 360, 720].map((minutes) => every(minutes * MINUTE)),
  ...[1, 2, 7, 14].map((days) => every(days * DAY, FIRST_MONDAY)),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 600].map(everyMonths),
];

// Closed hours take no room. plotly's rangebreaks test each point against each break, which is too slow
// for years of nights, and its weekly patterns know no holidays. So the axis is one of plain numbers.
class OpenHours {
  toPlotly = (place) => place;
  fromPlotly = (place) => place;

  constructor(closed) {
    let skipped = 0;
    this.sessions = closed.map(([from, to], i) => {
      skipped += to - from;
      return { time: to, place: to - skipped, length: (closed[i + 1]?.[0] ?? Infinity) - to };
    });
    this.sessions.unshift({ time: 0, place: 0, length: closed[0]?.[0] ?? Infinity });
  }

  // The last session to start by this "time" or "place". The first stands for all that came before.
  sessionAt(key, value) {
    let [low, high] = [0, this.sessions.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.sessions[middle][key] <= value) low = middle;
      else high = middle;
    }
    return this.sessions[low];
  }

  // A time when the market is closed has the place of the next open.
  placeOf(time) {
    const session = this.sessionAt("time", time);
    return session.place + Math.min(time - session.time, session.length);
  }

  timeAt(place) {
    const session = this.sessionAt("place", place);
    return session.time + place - session.place;
  }

  adapt({ data, layout }, places) {
    data.forEach((trace, k) => (trace.x = places[k]));
    const labelalias = {}; // what plotly shows in place of a number
    const bars = [...new Set(places.flat())].sort((a, b) => a - b);
    const daily = isDaily(bars);
    for (const place of bars) {
      const time = this.timeAt(place);
      labelalias[numeral(place)] = `${weekdayOf(time)} ${dateOf(time)}${daily ? "" : ` ${clockOf(time)}`}`;
    }
    for (const shape of layout.shapes ?? []) {
      if (typeof shape.x0 === "string") [shape.x0, shape.x1] = [shape.x0, shape.x1].map((x) => this.placeOf(moment(x)));
    }
    layout.xaxis = { type: "linear", hoverformat: ".1~f", tickformat: ".1~f", labelalias, ...layout.xaxis };
  }

  // The finest round times that leave `room` between them.
  ticks(chart, span, room) {
    for (const [length, after] of ROUND_TIMES) {
      const places = length >= room && this.roundPlaces(span, room, after);
      if (places) return this.labelled(chart, places, length < DAY);
    }
    return {};
  }

  // A tick stands half a millisecond on, to have another number, and so another label, than the bar there.
  labelled({ layout }, places, withClock) {
    let day;
    for (const place of places) {
      const time = this.timeAt(place);
      const lines = [withClock && clockOf(time), day !== dateOf(time) && dateOf(time)];
      layout.xaxis.labelalias[numeral(place + 0.5)] = lines.filter(Boolean).join("<br>");
      day = dateOf(time);
    }
    return { "xaxis.tickvals": places.map((place) => place + 0.5) };
  }

  // A day's open displaces a tick that is too near. Null if many are.
  roundPlaces([from, to], room, after) {
    const places = [];
    const next = (place) => this.placeOf(after(this.timeAt(place)));
    const dayAt = (place) => dateOf(this.timeAt(place));
    const opens = (place) => dayAt(place) !== dayAt(place - 1);
    let crowded = 0;
    for (let place = next(Math.ceil(from) - 1); place <= to; place = next(place)) {
      const last = places.at(-1) ?? -Infinity;
      if (place - last >= room) {
        places.push(place);
        continue;
      }
      if (opens(place) && !opens(last)) places[places.length - 1] = place;
      crowded++;
    }
    return crowded > places.length / 3 ? null : places;
  }
}

// On a short path each bar counts, and the last most of all: ticks stand at bars, counted back from it.
class FewBars extends OpenHours {
  adapt(figure, places) {
    super.adapt(figure, places);
    figure.layout.margin = { r: 0.4 * TICK_ROOM, ...figure.layout.margin }; // for half a date
  }

  ticks(chart, [from, to], room) {
    const [bars, places] = [chart.data[0].x, []];
    for (const place of [...bars].reverse()) {
      if (place >= from && place <= to && (places[0] ?? Infinity) - place >= room) places.unshift(place);
    }
    return this.labelled(chart, places, !isDaily(bars));
  }
}
