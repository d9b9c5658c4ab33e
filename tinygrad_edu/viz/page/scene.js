// A model of one or two inputs: its output over the data, and its neurons with what each responds to.

import { seriesColour } from "./charts.js";
import { fill, html, pressable, svg } from "./dom.js";
import { bitmap, css, format, PALETTE, part, peak, range, signColour, tint } from "./numbers.js";

/** @typedef {import("./numbers.js").Packed} Packed */
/**
 * @typedef {object} Column
 * @property {number} size
 * @property {string} letter by which formulas call its neurons
 * @property {string} function its activation
 * @property {Packed} tiles (frames, neurons, ...points), as bytes
 * @property {Packed | null} weights (frames, neurons, neurons before + 1), with the bias last
 */
/**
 * @typedef {object} Scene as movie_scene.py writes it
 * @property {"classes" | "surface" | "curves"} kind
 * @property {string} caption
 * @property {[number, number][]} limits of each input
 * @property {[number, number]} range of the curves
 * @property {Packed} points (rows, inputs)
 * @property {Packed} targets (rows), or for curves (rows, outputs)
 * @property {Packed} output (frames, outputs, ...points), as bytes unless they are curves
 * @property {Column[]} columns
 */

const SIDE = 300; // of the picture of the output, in its own units
const TILE = 40;

/** @param {number} byte */
const signed = (byte) => byte / 127 - 1;

/**
 * A square map, read between its points. Its first row is at the bottom.
 * @param {number[]} map @param {number} side
 */
function resampled(map, side) {
  const n = Math.sqrt(map.length),
    step = (n - 1.000001) / (side - 1);
  return Float32Array.from({ length: side * side }, (_, i) => {
    const u = (i % side) * step,
      v = (side - 1 - Math.floor(i / side)) * step,
      a = u % 1,
      b = v % 1;
    const at = Math.floor(v) * n + Math.floor(u);
    return signed(
      (1 - b) * ((1 - a) * map[at] + a * map[at + 1]) + b * ((1 - a) * map[at + n] + a * map[at + n + 1]),
    );
  });
}

/**
 * Each class's colour where it leads, and a line where the lead changes.
 * @param {Float32Array[]} leads
 */
function regions(leads) {
  const best = leads[0].map((_, i) => leads.reduce((top, lead, k) => (lead[i] > leads[top][i] ? k : top), 0));
  return bitmap(SIDE, SIDE, (i) => {
    const isEdge = (i % SIDE && best[i] !== best[i - 1]) || (i >= SIDE && best[i] !== best[i - SIDE]);
    return isEdge
      ? [31, 36, 48]
      : tint(PALETTE[best[i] % PALETTE.length], 0.08 + 0.4 * Math.max(leads[best[i]][i], 0));
  });
}

/** @param {Scene} scene */
export function outputFigure(scene) {
  const { kind, limits, output } = scene,
    outputs = range(0, output.shape[1]);
  const [across, up] = [limits[0], kind === "curves" ? scene.range : limits[1]];
  const x = (/** @type {number} */ u) => (SIDE * (u - across[0])) / (across[1] - across[0]);
  const y = (/** @type {number} */ v) => (SIDE * (up[1] - v)) / (up[1] - up[0]);
  const dots = range(0, scene.points.shape[0]).flatMap((row) => {
    const [u, v] = part(scene.points, row),
      targets = part(scene.targets, row);
    const colour = kind === "classes" ? seriesColour(targets[0]) : css(signColour(targets[0]));
    const marks =
      kind === "curves"
        ? targets.map((target, k) => ({ cy: y(target), fill: seriesColour(k) }))
        : [{ cy: y(v), fill: colour }];
    return marks
      .filter((mark) => Number.isFinite(mark.cy))
      .map((mark) => svg("circle", { cx: x(u), r: 3, ...mark }));
  });
  const whole = { width: SIDE, height: SIDE };
  const image = svg("image", whole),
    curves = svg("g"),
    border = svg("rect", { ...whole, fill: "none", stroke: "#b8bfcc" });
  const inside = svg(
    "svg",
    whole,
    image,
    svg("g", { stroke: kind === "surface" ? "#1f2430" : "white", "stroke-width": 0.7 }, ...dots),
    curves,
    border,
  );
  const [horizontal, vertical] = [across, up].map((ends) => ends.map((end) => format(end, 2)).join(" to "));
  const axes = kind === "curves" ? `x ${horizontal}, height ${vertical}` : `x1 ${horizontal}, x2 ${vertical}`;
  const caption = html("figcaption", { class: "quiet" }, `${axes}; ${scene.caption}`);
  const figure = html(
    "figure",
    { class: "output" },
    svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}` }, inside),
    caption,
  );

  /** @param {number} frame */
  function show(frame) {
    const maps = outputs.map((k) => part(output, frame, k));
    if (kind === "curves") {
      return curves.replaceChildren(
        ...maps.map((map, k) => {
          const points = map
            .map((v, i) => [(SIDE * i) / (map.length - 1), y(v)])
            .filter((point) => Number.isFinite(point[1]));
          return svg("polyline", {
            points: points.join(" "),
            stroke: maps.length > 1 ? seriesColour(k) : "#1f2430",
          });
        }),
      );
    }
    const fine = maps.map((map) => resampled(map, SIDE));
    const picture =
      kind === "classes" ? regions(fine) : bitmap(SIDE, SIDE, (i) => signColour(0.8 * fine[0][i]));
    image.setAttribute("href", picture.toDataURL());
  }
  return { figure, show };
}

/**
 * What one neuron answers over the plane, or along the line.
 * @param {number[]} map @param {boolean} isPlane
 */
function response(map, isPlane) {
  if (!isPlane) {
    const points = map.map((v, i) => [(TILE * i) / (map.length - 1), TILE * (0.5 - 0.45 * signed(v))]);
    return svg("polyline", { points: points.join(" "), stroke: seriesColour(0) });
  }
  const fine = resampled(map, TILE);
  return svg("image", {
    width: TILE,
    height: TILE,
    href: bitmap(TILE, TILE, (i) => signColour(fine[i])).toDataURL(),
  });
}

/**
 * As in "h2 = tanh(0.5·x1 − 1.2·x2 + 0.1)".
 * @param {Column[]} columns @param {number} i @param {number} row @param {number} frame
 */
function neuronFormula(columns, i, row, frame) {
  const { letter, weights, function: activation } = columns[i],
    before = columns[i - 1];
  if (!weights) return "";
  const numbers = part(weights, frame, row),
    bias = numbers.pop() ?? 0;
  const terms = numbers.map((w, k) => `${format(w, 3)}·${before.letter}${k + 1}`);
  const total = [...terms, ...(before.size > terms.length ? ["…"] : []), format(bias, 3)]
    .join(" + ")
    .replaceAll("+ −", "− ");
  const activated = activation.split(", ").reduce((inner, f) => (f ? `${f}(${inner})` : inner), total);
  return `${letter}${row + 1} = ${activated}`;
}

/** @param {Scene} scene */
export function networkFigure({ columns, limits }) {
  const counts = columns.map((column) => column.tiles.shape[1]),
    height = 1.2 * TILE * Math.max(...counts, 4);
  const gap = Math.max((1.4 * height) / (columns.length - 1), 2 * TILE);
  /** @type {(i: number, row: number) => [number, number]} */
  const place = (i, row) => [i * gap, (height - TILE) / 2 + 1.2 * TILE * (row - (counts[i] - 1) / 2)];
  const largest = peak(columns.flatMap(({ weights }) => (weights ? part(weights) : []))) || 1;
  const synapses = svg("g"),
    formula = html("p", { class: "formula" });
  let shown = 0,
    chosen = [columns.length - 1, 0];
  const neurons = columns.flatMap((column, i) =>
    range(0, counts[i]).map((row) => {
      const tile = svg("g", { transform: `translate(${place(i, row)})` });
      pressable(tile, `${column.letter}${row + 1}`, () => {
        chosen = [i, row];
        show(shown);
      });
      return { tile, i, row };
    }),
  );
  const sizes = columns.map(
    ({ size, letter }, i) => `${letter}: ${size > counts[i] ? `${counts[i]} of ` : ""}${size}`,
  );
  const more = columns[1].weights ? "; select it for its formula" : "";
  const help = `${sizes.join(", ")}. Each tile shows what a neuron responds to${more}.`;
  const viewBox = `-3 0 ${gap * (columns.length - 1) + TILE + 6} ${height}`;
  const diagram = svg("svg", { viewBox }, synapses, ...neurons.map(({ tile }) => tile));

  /** @param {number} frame */
  function show(frame) {
    shown = frame;
    synapses.replaceChildren();
    for (const { tile, i, row } of neurons) {
      const { tiles, weights } = columns[i],
        [x2, y2] = place(i, row);
      tile.replaceChildren(
        response(part(tiles, frame, row), limits.length > 1),
        svg("rect", { width: TILE, height: TILE, "pointer-events": "all" }),
      );
      fill(tile, { class: i === chosen[0] && row === chosen[1] ? "selected" : "" });
      for (const [k, w] of (weights ? part(weights, frame, row).slice(0, -1) : []).entries()) {
        const [x1, y1] = place(i - 1, k),
          look = {
            stroke: css(signColour(Math.sign(w))),
            "stroke-width": 0.3 + ((5 * Math.abs(w)) / largest || 0),
          };
        synapses.append(svg("line", { x1: x1 + TILE, y1: y1 + TILE / 2, x2, y2: y2 + TILE / 2, ...look }));
      }
    }
    formula.textContent = neuronFormula(columns, chosen[0], chosen[1], frame);
  }
  return { figure: html("figure", {}, diagram, html("figcaption", { class: "quiet" }, help)), formula, show };
}
