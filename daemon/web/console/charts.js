// SVG charts. Horizontal places are percentages, so a chart fits any width and its text keeps its size.

import { h, svg } from "./dom.js";
import { dated } from "./format.js";

/** @typedef {{label: string, value: number, tone: string}} Part */

const [TOP, BOTTOM, HEIGHT] = [10, 110, 132];

/** @param {number} share */
const percent = (share) => `${100 * share}%`;

/** @param {string} title @param {number} most @param {string[]} ends The labels at either end. @param {Child} marks */
const plot = (title, most, ends, marks) =>
  h(
    "figure.plot",
    {},
    h("figcaption.muted", {}, title),
    svg(
      "svg",
      { role: "img", "aria-label": title, width: "100%", height: HEIGHT },
      [
        [TOP, most],
        [BOTTOM, 0],
      ].map(([y, value]) => [
        svg("line", { class: "rule", x1: 0, x2: "100%", y1: y, y2: y }),
        svg("text", { x: -10, y: y + 4, "text-anchor": "end" }, value),
      ]),
      svg("text", { x: 0, y: HEIGHT - 3 }, ends[0]),
      svg("text", { x: "100%", y: HEIGHT - 3, "text-anchor": "end" }, ends[1]),
      marks,
    ),
  );

/** A value that holds until it is next measured. @param {string} title @param {(Part & {time: number})[]} points Oldest first. */
export function stepChart(title, points) {
  const [start, end] = [points[0].time, points[points.length - 1].time];
  const most = points.reduce((high, { value }) => Math.max(high, value), 1);
  const places = points.map(({ time, value }) => ({
    x: percent((time - start) / (end - start || 1)),
    y: BOTTOM - ((BOTTOM - TOP) * value) / most,
  }));
  return plot(
    title,
    most,
    [dated(start), end > start ? dated(end) : ""],
    [
      places
        .slice(1)
        .map(({ x, y }, i) => [
          svg("line", { class: "trace", x1: places[i].x, x2: x, y1: places[i].y, y2: places[i].y }),
          svg("line", { class: "trace", x1: x, x2: x, y1: places[i].y, y2: y }),
        ]),
      places.map(({ x, y }, i) =>
        svg("circle", { class: points[i].tone, cx: x, cy: y, r: 4 }, svg("title", {}, points[i].label)),
      ),
    ],
  );
}

/** @param {Part[]} parts */
const total = (parts) => parts.reduce((sum, { value }) => sum + value, 0);

/** @param {string} title @param {Part[][]} columns @param {string[]} ends */
export function columnChart(title, columns, ends) {
  const most = Math.max(1, ...columns.map(total));
  return plot(
    title,
    most,
    ends,
    columns.map((parts, i) => {
      let y = BOTTOM;
      return parts
        .filter(({ value }) => value)
        .map(({ label, value, tone }) => {
          const height = ((BOTTOM - TOP) * value) / most;
          y -= height;
          const x = percent((i + 0.1) / columns.length);
          return svg(
            "rect",
            { class: tone, x, y, width: percent(0.8 / columns.length), height },
            svg("title", {}, `${label}: ${value}`),
          );
        });
    }),
  );
}

/** @param {{name: Child, parts: Part[], note: Child}[]} rows */
export function barChart(rows) {
  const most = Math.max(1, ...rows.map(({ parts }) => total(parts)));
  return h(
    "div.bars",
    {},
    rows.map(({ name, parts, note }) => {
      let x = 0;
      const shown = parts.filter(({ value }) => value);
      const bars = shown.map(({ label, value, tone }) => {
        x += value;
        return svg(
          "rect",
          { class: tone, x: percent((x - value) / most), width: percent(value / most), height: "100%", rx: 3 },
          svg("title", {}, `${label}: ${value}`),
        );
      });
      const description = shown.map(({ label, value }) => `${value} ${label}`).join(", ");
      return [
        h("span", {}, name),
        svg("svg", { role: "img", "aria-label": description, width: "100%", height: 18 }, bars),
        h("span", {}, note),
      ];
    }),
  );
}

/** @param {{label: string, tone: string}[]} kinds */
export const legend = (kinds) =>
  h(
    "div.legend",
    {},
    kinds.map(({ label, tone }) => h("span", { class: tone }, label)),
  );
