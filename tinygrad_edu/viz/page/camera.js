// Panning and zooming a drawing: by mouse, by touch, by keyboard, and to follow the steps.

import { byId, onKeys } from "./dom.js";
import { clamp, sum } from "./numbers.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */

const MARGIN = 8; // pixels kept free round what must be in view
const LENSES = 40; // pixels at the bottom, where the zoom buttons are
export const LARGEST = 2; // no drawing is enlarged by more, unless the reader asks

/**
 * The smallest rectangle round all of `rectangles`.
 * @param {Rectangle[]} rectangles @returns {Rectangle}
 */
export function around(rectangles) {
  const x = Math.min(...rectangles.map((r) => r.x)),
    y = Math.min(...rectangles.map((r) => r.y));
  const right = Math.max(...rectangles.map((r) => r.x + r.width));
  return { x, y, width: right - x, height: Math.max(...rectangles.map((r) => r.y + r.height)) - y };
}

/** The point (u, v) of the drawing is shown at the pixel (x + scale · u, y + scale · v) of the window. */
export class Camera {
  x = 0;
  y = 0;
  scale = 1;
  chosen = false; // whether the scale is the reader's own
  /** @type {SVGGElement | null} */
  drawing = null;

  /** @param {HTMLElement} window @param {() => void} showAll */
  constructor(window, showAll) {
    this.window = window;
    const [zoomIn, zoomOut] = [1.3, 1 / 1.3].map((factor) => () => this.zoom(factor));
    Object.entries({ "zoom-in": zoomIn, "zoom-out": zoomOut, fit: showAll }).forEach(([id, action]) => {
      byId(id).onclick = action;
    });
    const [left, right, up, down] = [
      [1, 0],
      [-1, 0],
      [0, 1],
      [0, -1],
    ].map(
      ([x, y]) =>
        () =>
          this.pan(60 * x, 60 * y),
    );
    onKeys({ "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: showAll, ArrowUp: up, ArrowDown: down });
    onKeys({ "Shift+ArrowLeft": left, "Shift+ArrowRight": right });
    window.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        this.zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), event.clientX, event.clientY);
      },
      { passive: false },
    );
    this.followPointers();
  }

  /** One finger or the mouse drags. Two fingers drag by their midpoint, and zoom by their distance. */
  followPointers() {
    /** @type {Map<number, PointerEvent>} */
    const held = new Map();
    let travelled = 0;
    const grip = () => {
      const xs = [...held.values()].map((p) => p.clientX),
        ys = [...held.values()].map((p) => p.clientY);
      return {
        x: sum(xs) / held.size,
        y: sum(ys) / held.size,
        span: Math.hypot(xs[0] - xs[1], ys[0] - ys[1]),
      };
    };
    this.window.onpointerdown = (event) => {
      if (!held.size) travelled = 0;
      if (!event.button) held.set(event.pointerId, event);
    };
    addEventListener("pointermove", (event) => {
      if (!held.has(event.pointerId)) return;
      const before = grip();
      held.set(event.pointerId, event);
      const now = grip();
      travelled += Math.hypot(now.x - before.x, now.y - before.y);
      if (travelled > 5) this.window.setPointerCapture(event.pointerId); // so a drag ends in no click on a box
      this.pan(now.x - before.x, now.y - before.y);
      if (before.span && now.span) this.zoom(now.span / before.span, now.x, now.y);
    });
    addEventListener("pointerup", (event) => held.delete(event.pointerId));
    addEventListener("pointercancel", (event) => held.delete(event.pointerId));
  }

  /** The part of the window in which boxes are placed. */
  get room() {
    const { clientWidth: width, clientHeight: height } = this.window;
    return { width: Math.max(width - 2 * MARGIN, 1), height: Math.max(height - MARGIN - LENSES, 1) };
  }

  /**
   * The scale at which `area` just fits.
   * @param {Rectangle} area
   */
  fitting(area) {
    return Math.min(this.room.width / area.width, this.room.height / area.height);
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.drawing?.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  /**
   * Zoom about a pixel of the page, by default the window's middle.
   * @param {number} factor @param {number[]} about
   */
  zoom(factor, ...about) {
    const { x, y, width, height } = this.window.getBoundingClientRect();
    const [u, v] = about.length ? [about[0] - x, about[1] - y] : [width / 2, height / 2];
    const change = clamp(this.scale * factor, Math.min(this.scale, 0.05), 12) / this.scale;
    this.scale *= change;
    this.chosen = true;
    this.pan((u - this.x) * (1 - change), (v - this.y) * (1 - change));
  }

  /**
   * Put `area` in the middle.
   * @param {Rectangle} area @param {number} scale
   */
  centre(area, scale) {
    this.scale = scale;
    this.x = MARGIN + this.room.width / 2 - scale * (area.x + area.width / 2);
    this.y = MARGIN + this.room.height / 2 - scale * (area.y + area.height / 2);
    this.pan(0, 0);
  }

  /**
   * The shortest move that brings `area` into view, or fills the view with it if it is larger.
   * @param {Rectangle} area @returns {[number, number]}
   */
  wayTo(area) {
    /** @type {(start: number, spare: number) => number} */
    const shift = (start, spare) =>
      clamp(start, MARGIN + Math.min(spare, 0), MARGIN + Math.max(spare, 0)) - start;
    const { scale, room } = this;
    return [
      shift(this.x + scale * area.x, room.width - scale * area.width),
      shift(this.y + scale * area.y, room.height - scale * area.height),
    ];
  }

  /** @param {Rectangle} area */
  reach(area) {
    this.pan(...this.wayTo(area));
  }
}
