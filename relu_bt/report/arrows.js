"use strict";

// Pointing at a trade's arrow tells of that trade alone. plotly's shared label would also list the
// nearest arrow of the other side, however many bars away, under the date of whichever point is nearest.

const REACH = matchMedia("(pointer: coarse)").matches ? 16 : 8; // in pixels

function nearestArrow(chart, { clientX, clientY }) {
  let nearest;
  for (const trace of chart.data.filter(({ meta }) => meta === "arrows")) {
    for (const arrow of chart.querySelectorAll(`.trace${trace.uid} .point`)) {
      const { left, top, width, height } = arrow.getBoundingClientRect();
      const [x, y] = [left + width / 2, top + height / 2];
      const distance = Math.hypot(x - clientX, y - clientY);
      if (distance > (nearest?.distance ?? REACH)) continue;
      nearest = { distance, x, y, text: trace.text[arrow.__data__.i], color: trace.marker.color };
    }
  }
  return nearest;
}

function explainArrows(chart) {
  chart.on("plotly_beforehover", (event) => {
    const arrow = event.type !== "mouseout" && nearestArrow(chart, event);
    if (!arrow) return true;
    const { left, top } = chart.getBoundingClientRect();
    const container = chart.querySelector(".hoverlayer");
    Plotly.Fx.unhover(chart);
    Plotly.Fx.loneHover(
      { ...arrow, x: arrow.x - left, y: arrow.y - top, fontFamily: getComputedStyle(chart).fontFamily, fontSize: 12 },
      { gd: chart, container, outerContainer: container.ownerSVGElement },
    );
    return false;
  });
}
