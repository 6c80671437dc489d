"use strict";

// What every chart has in common. A chart's own layout overrides it.
const axis = { gridcolor: "#eceff2", linecolor: "#cfd5dc", zerolinecolor: "#cfd5dc", automargin: true };
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: "#56606b" },
    margin: { l: 48, r: 8, t: 8, b: 26 },
    xaxis: { ...axis, showgrid: false, showline: true, zeroline: false, ticks: "outside", tickcolor: "#cfd5dc" },
    yaxis: axis,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified",
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  },
};

const charts = [...document.querySelectorAll(".chart")];

const sizeOf = (chart) => ({ width: chart.clientWidth, height: chart.clientHeight });

function fit() {
  for (const chart of charts) {
    // A hidden or collapsed page has no width, which plotly cannot take.
    const size = sizeOf(chart);
    if (size.width && size.width !== chart.layout.width) Plotly.relayout(chart, { ...size, ...timeAxis.ticks(chart) });
  }
}

const read = (script) => JSON.parse(script.textContent);
const { closed: closedHours, few } = read(document.getElementById("timetable"));
const Scale = few ? FewBars : closedHours.length ? OpenHours : Calendar;
const timeAxis = new TimeAxis(new Scale(closedHours));

Promise.all(
  charts.map((chart) => {
    const figure = read(chart.nextElementSibling);
    const inTime = TimeAxis.suits(figure);
    if (inTime) timeAxis.add(chart, figure);
    const options = { displayModeBar: false, showTips: false, doubleClick: inTime ? false : "reset" };
    return Plotly.newPlot(chart, figure.data, { template, ...sizeOf(chart), ...figure.layout }, options);
  }),
)
  .then(() => charts.forEach(explainArrows))
  .then(() => timeAxis.start())
  .then(() => document.body.classList.add("drawn"));

addEventListener("resize", fit);
// Unlike "beforeprint", this fires once the page has been laid out for paper.
matchMedia("print").addEventListener("change", fit);
