// Line charts over time, and the table of each layer's figures.

import { html, svg } from "./dom.js";
import { css, format, PALETTE, range } from "./numbers.js";

/** @typedef {{times: number[], values: number[]}} Series */

const LEFT = 58,
  BOTTOM = 20,
  TOP = 8; // pixels round a chart, for its numbers

/** @param {number} i */
export function seriesColour(i) {
  return css(PALETTE[i % PALETTE.length]);
}

/**
 * Draws `shown` on scales that hold `all`, and gives a function that moves the line which marks a time.
 * @param {SVGSVGElement} canvas @param {Series[]} shown @param {Series[]} all @param {boolean} isLog
 */
export function chart(canvas, shown, all, isLog) {
  const { width, height } = canvas.getBoundingClientRect(),
    level = isLog ? Math.log10 : Number;
  const levels = all.flatMap((series) => series.values.map((y) => level(y))).filter(Number.isFinite);
  const least = levels.reduce((a, b) => Math.min(a, b), isLog ? Infinity : 0);
  const most = levels.reduce((a, b) => Math.max(a, b), -Infinity),
    end = Math.max(...all.flatMap((s) => s.times.slice(-1)), 1);
  const low = isLog ? Math.floor(least) : least,
    high = (isLog ? Math.ceil(most) : most) + Number(most === low);
  const x = (/** @type {number} */ time) => LEFT + ((width - LEFT - 4) * time) / end;
  const y = (/** @type {number} */ at) => TOP + ((height - TOP - BOTTOM) * (high - at)) / (high - low);
  /** @type {(words: string, x: number, y: number, anchor: string) => SVGElement} */
  const label = (words, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, words);
  const ticks = levels.length
    ? [...new Set([low, isLog ? Math.round((low + high) / 2) : (low + high) / 2, high])]
    : [];
  const now = svg("line", { y1: 0, y2: height - BOTTOM, stroke: "#1f2430" });
  canvas.replaceChildren(
    ...ticks.flatMap((at) => [
      svg("line", { x1: LEFT, x2: width, y1: y(at), y2: y(at), stroke: "#d0d5dd" }),
      label(isLog ? `1e${format(at)}` : format(at, 2), LEFT - 4, y(at) + 5, "end"),
    ]),
    label("0", LEFT, height - 3, "start"),
    label(end.toLocaleString("en"), width, height - 3, "end"),
    ...shown.map(({ times, values }, i) => {
      const points = times
        .map((time, n) => [x(time), y(level(values[n]))])
        .filter((point) => Number.isFinite(point[1]));
      return svg("polyline", { points: [...points, ...points.slice(-1)].join(" "), stroke: seriesColour(i) });
    }),
    now,
  );
  return (/** @type {number} */ time) => now.setAttribute("transform", `translate(${x(time)})`);
}

/**
 * A name after a sample of its line's colour.
 * @param {string} name @param {number} i
 */
export function keyed(name, i) {
  return html("span", {}, html("span", { style: `color: ${seriesColour(i)}` }, "■ "), name);
}

/** @param {number[]} heights from 0 to 1 @param {number} i the layer */
export function histogram(heights, i) {
  const bars = range(0, heights.length).map((bin) => {
    const height = 20 * heights[bin] + Math.sign(heights[bin]);
    return svg("rect", { x: 5 * bin, y: 21 - height, width: 4.5, height, fill: seriesColour(i) });
  });
  return svg("svg", { width: 5 * heights.length, height: 21 }, ...bars);
}
