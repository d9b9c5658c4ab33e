// A movie's page: one run, or two side by side, at the time that the slider names.

import { chart, histogram, keyed } from "./charts.js";
import { byId, html, pageData, remark, svg } from "./dom.js";
import { format, part, range } from "./numbers.js";
import { followAddress, Player, setAddress } from "./player.js";
import { networkFigure, outputFigure } from "./scene.js";

/** @typedef {import("./numbers.js").Packed} Packed */
/**
 * @typedef {object} Run as movie.py writes it. Each array has a row for each frame.
 * @property {string} name
 * @property {string} unit "epoch" or "step"
 * @property {number[]} times
 * @property {Record<string, Packed>} losses
 * @property {Record<string, Packed>} metrics
 * @property {string[]} layers their names. The following have a column for each:
 * @property {Packed} mean of the activations
 * @property {Packed} spread their standard deviation
 * @property {Packed} range their least and greatest
 * @property {Packed} histogram over that range
 * @property {Packed} gradient the root mean square of the parameters' gradients
 * @property {Packed} ratio the size of the last change of the parameters, over their size
 * @property {import("./scene.js").Scene | null} scene
 * @property {string[]} notes
 */

/** @type {Run[]} */
const runs = pageData.runs;
const moments = [...new Set(runs.flatMap((run) => run.times))].sort((a, b) => a - b);
const CHARTS = /** @type {const} */ ([
  ["losses", "Loss", false],
  ["spread", "Activations: standard deviation", false],
  ["gradient", "Gradients: root mean square", true],
  ["ratio", "Update-to-weight ratio", true],
]);

/** @param {Run} run @param {(typeof CHARTS)[number][0]} name */
function seriesOf(run, name) {
  const { times } = run;
  if (name === "losses") return Object.values(run.losses).map((packed) => ({ times, values: part(packed) }));
  return run.layers.map((_, layer) => ({
    times,
    values: times.map((_, frame) => part(run[name], frame, layer)[0]),
  }));
}

/** @param {number} x */
const known = (x) => (Number.isNaN(x) ? "" : format(x, 3));

/** @param {Run} run @param {number} frame */
function layerTable(run, frame) {
  const heads = ["Layer", "", "Activations", "", "Mean", "Std", "Gradient", "Update/weight"];
  const rows = run.layers.map((name, i) => {
    const [low, high] = part(run.range, frame, i).map(known);
    const figures = [run.mean, run.spread, run.gradient, run.ratio].map((packed) =>
      known(part(packed, frame, i)[0]),
    );
    const cells = [keyed(name, i), low, histogram(part(run.histogram, frame, i), i), high, ...figures];
    return html("tr", {}, ...cells.map((cell) => html("td", {}, cell)));
  });
  return html("table", {}, html("tr", {}, ...heads.map((head) => html("th", {}, head))), ...rows);
}

/**
 * Lay out one run. Gives a function that draws its charts to size, and one that shows a time.
 * @param {Run} run
 */
function layOut(run) {
  const network = run.scene && networkFigure(run.scene),
    output = run.scene && outputFigure(run.scene);
  const losses = html("p", { class: "losses" }),
    layers = html("div", { class: "layers" });
  const canvases = CHARTS.map(() => svg("svg"));
  const charts = CHARTS.map(([, title], i) => html("figure", {}, html("figcaption", {}, title), canvases[i]));
  const scene =
    network && output
      ? [html("div", { class: "scene" }, network.figure, output.figure), network.formula]
      : [];
  const parts = [
    losses,
    ...scene,
    html("div", { class: "charts" }, ...charts),
    layers,
    ...run.notes.map(remark),
  ];
  byId("runs").append(html("article", {}, ...(run.name ? [html("h1", {}, run.name)] : []), ...parts));
  /** @type {((time: number) => void)[]} */
  let markers = [];

  function draw() {
    markers = CHARTS.map(([name, , isLog], i) => {
      return chart(
        canvases[i],
        seriesOf(run, name),
        runs.flatMap((each) => seriesOf(each, name)),
        isLog,
      );
    });
  }

  /** @param {number} time */
  function show(time) {
    const frame = run.times.filter((then) => then <= time).length - 1;
    /** @type {(entry: [string, Packed]) => string} */
    const figure = ([name, packed]) => `${name} ${known(part(packed, frame)[0]) || "–"}\u2003`;
    const when = `${run.unit} ${run.times[frame].toLocaleString("en")}\u2003`;
    losses.replaceChildren(
      when,
      ...Object.entries(run.losses).map(figure).map(keyed),
      ...Object.entries(run.metrics).map(figure),
    );
    layers.replaceChildren(layerTable(run, frame));
    for (const mark of markers) mark(run.times[frame]);
    network?.show(frame);
    output?.show(frame);
  }
  return { draw, show };
}

const screens = runs.map(layOut);
const player = new Player(
  (position) => {
    for (const screen of screens) screen.show(moments[position]);
    byId("count").textContent = `${runs[0].unit} ${moments[position].toLocaleString("en")}`;
    setAddress(String(moments[position]));
  },
  Math.min(8000 / moments.length, 500),
);
player.last = moments.length - 1;
// page.html#500 opens at epoch 500, or at the last frame before it.
followAddress((place) =>
  player.go(range(0, moments.length).filter((i) => !(moments[i] > parseInt(place))).length - 1),
);
new ResizeObserver(() => {
  for (const screen of screens) screen.draw();
  player.moveTo(player.position);
}).observe(byId("runs"));
