// One drawing in the window: its boxes at each step, and keeping those that change in view.

import { around, LARGEST } from "./camera.js";
import { byId, fill, svg } from "./dom.js";
import { clamp, range } from "./numbers.js";

/** @typedef {import("./camera.js").Camera} Camera */
/** @typedef {import("./camera.js").Rectangle} Rectangle */
/**
 * @typedef {object} Frame one step, as frames.py writes it
 * @property {"start" | "forward" | "backward" | "done"} phase
 * @property {string} title
 * @property {string[]} lines
 * @property {string | null} box the id of the box whose turn it is
 * @property {string[]} edges the ids of the arrows in use
 * @property {Record<string, {sum: string, waiting: string} | null>} grads what has arrived so far; null if all
 */

const SMALL_PRINT = 10; // the size of a drawing's smallest text
const GAP = 26; // between boxes that are brought together

export class Sheet {
  /** @type {Map<string, Rectangle>} */
  places = new Map();

  /** @param {string} source the SVG @param {Frame[]} frames @param {Camera} camera */
  constructor(source, frames, camera) {
    const parsed = new DOMParser().parseFromString(source, "image/svg+xml");
    this.drawing = /** @type {SVGGElement} */ (parsed.querySelector("g"));
    this.drawing.querySelector("polygon")?.remove(); // the background
    camera.window.replaceChildren(svg("svg", {}, this.drawing));
    Object.assign(camera, { drawing: this.drawing, chosen: false });
    this.frames = frames;
    this.camera = camera;
    this.nodes = [.../** @type {NodeListOf<SVGGElement>} */ (this.drawing.querySelectorAll(".node"))];
    this.whole = this.drawing.getBBox();
    for (const node of this.nodes) this.prepare(node);
    this.home();
  }

  /**
   * Give a box the texts that the steps fill in.
   * @param {SVGGElement} node
   */
  prepare(node) {
    const { x, y, width, height } = node.getBBox();
    const cell = /** @type {SVGGElement | null} */ (node.querySelector('[id$="-grad"]'))?.getBBox();
    this.places.set(node.id, { x: x - 4, y: y - 14, width: width + 8, height: height + 17 }); // with its badge
    node.querySelector("path, polygon")?.classList.add("outline");
    if (!cell || !this.frames.length) return;
    node.append(
      svg("text", { class: "so-far", x: cell.x + cell.width / 2, y: cell.y + cell.height / 2 + 3.5 }),
    );
    node.append(svg("text", { class: "badge", x: x + width / 2, y: y - 4 }));
  }

  /** @param {string} id */
  place(id) {
    return this.places.get(id) ?? this.whole;
  }

  /** The least scale at which text can be read: from the back of a room, or in the hand. */
  get readable() {
    return (innerWidth > 640 ? 14.2 : 11) / SMALL_PRINT;
  }

  /** The usual scale: all of a small drawing, and of a large one as much as can be read. */
  get usual() {
    return clamp(this.camera.fitting(this.whole), this.frames.length ? this.readable : 0, LARGEST);
  }

  home() {
    this.camera.centre(this.whole, this.usual);
  }

  showAll() {
    this.disperse();
    this.camera.centre(this.whole, Math.min(this.camera.fitting(this.whole), LARGEST));
    this.camera.chosen = true;
  }

  /**
   * The state at a step is the sum of the changes up to it, so any can be jumped to.
   * @param {number} position
   */
  show(position) {
    const now = this.frames[position],
      past = this.frames.slice(0, position + 1);
    /** @type {Frame["grads"]} */
    const grads = Object.assign({}, ...past.map((frame) => frame.grads));
    /** @type {(frames: Frame[], phase: string) => Set<string | null>} */
    const usedIn = (frames, phase) =>
      new Set(frames.flatMap((f) => (f.phase === phase ? [f.box, ...f.edges] : [])));
    const ahead = usedIn(this.frames.slice(position + 1), "forward"),
      passed = usedIn(past, "backward");
    for (const element of this.drawing.querySelectorAll(".node, .edge")) {
      element.classList.toggle("pending", ahead.has(element.id));
      element.classList.toggle("passed", passed.has(element.id));
      element.classList.toggle("current", element.id === now.box || now.edges.includes(element.id));
    }
    for (const node of this.nodes) {
      const arrived = grads[node.id],
        [soFar, badge] = node.querySelectorAll(".so-far, .badge");
      if (!soFar) continue;
      node.classList.toggle("unfinished", arrived !== null);
      node.classList.toggle("waiting", Boolean(arrived));
      soFar.textContent = arrived === null ? "" : (arrived?.sum ?? "not yet");
      badge.textContent = arrived?.waiting ?? "";
    }
    this.follow(now);
  }

  /**
   * Bring the boxes that `frame` changes into view, at a size that can be read.
   * @param {Frame} frame
   */
  follow(frame) {
    this.disperse();
    const { camera } = this,
      box = frame.box ?? this.frames.at(frame.phase === "start" ? 1 : -2)?.box;
    const others = frame.phase === "backward" ? Object.keys(frame.grads).filter((id) => id !== box) : [];
    const ids = box ? [...others, box] : others;
    const wanted = camera.chosen ? camera.scale : this.usual;
    if (!camera.chosen && camera.fitting(this.whole) >= wanted) return this.home();
    if (!ids.length) return;
    const area = around(ids.map((id) => this.place(id))),
      scale = Math.min(wanted, camera.fitting(area));
    if (ids.length > 1 && scale < Math.min(wanted, this.readable)) return this.gather(ids, wanted);
    if (scale !== camera.scale || camera.wayTo(area).some(Boolean)) camera.centre(area, scale);
    camera.reach(this.whole); // waste none of the window beyond the drawing's edge
    camera.reach(area);
  }

  /**
   * Boxes that lie too far apart for the window are shown alone, side by side. The last one feeds the rest.
   * @param {string[]} ids @param {number} wanted the scale
   */
  gather(ids, wanted) {
    const { camera } = this,
      sizes = ids.map((id) => this.place(id));
    /** @param {Rectangle[]} places */
    const scaleOf = (places) => Math.min(camera.fitting(around(places)), wanted);
    const ways = arrangements(sizes);
    const places = ways.reduce((best, next) => (scaleOf(next) > scaleOf(best) ? next : best));
    const [x2, y2] = middle(places[ids.length - 1]);
    ids.forEach((id, i) => {
      const [x1, y1] = middle(places[i]),
        node = byId(id);
      fill(node, { transform: `translate(${places[i].x - sizes[i].x} ${places[i].y - sizes[i].y})` });
      node.classList.add("gathered");
      // In any other arrangement, a link would pass behind a third box and seem to end there.
      if (ways.indexOf(places) < 2) this.drawing.prepend(svg("line", { class: "link", x1, y1, x2, y2 }));
    });
    this.drawing.classList.add("close-up");
    byId("moved").hidden = false;
    camera.centre(around(places), scaleOf(places));
  }

  disperse() {
    for (const link of this.drawing.querySelectorAll(".link")) link.remove();
    for (const node of this.nodes) {
      node.removeAttribute("transform");
      node.classList.remove("gathered");
    }
    this.drawing.classList.remove("close-up");
    byId("moved").hidden = true;
  }
}

/** @param {Rectangle} place */
function middle({ x, y, width, height }) {
  return [x + width / 2, y + height / 2];
}

/**
 * Ways to lay boxes out in centred rows, or columns. In the first two, the last box faces all the others.
 * @param {Rectangle[]} sizes
 */
function arrangements(sizes) {
  /** @type {(boxes: Rectangle[], across: number) => Rectangle[]} */
  const inRows = (boxes, across) => {
    let y = 0;
    return range(0, Math.ceil(boxes.length / across)).flatMap((i) => {
      const row = boxes.slice(i * across, (i + 1) * across),
        tallest = Math.max(...row.map((box) => box.height));
      let x = -row.reduce((total, box) => total + box.width + GAP, 0) / 2;
      y += tallest + GAP / 2;
      return row.map(({ width, height }) => {
        x += width + GAP;
        return { x: x - width, y: y - (tallest + height) / 2, width, height };
      });
    });
  };
  /** @param {Rectangle} box */
  const turned = ({ x, y, width, height }) => ({ x: y, y: x, width: height, height: width });
  const counts = [sizes.length - 1, ...range(1, sizes.length + 1)];
  return counts.flatMap((n) => [inRows(sizes.map(turned), n).map(turned), inRows(sizes, n)]);
}
