// A tensor's numbers: a table of those near one element, and a heat map of the slice that they lie in.

import { html, pageData, remark } from "./dom.js";
import { bitmap, clamp, css, format, peak, range, signColour, unpack } from "./numbers.js";

/** @typedef {import("./numbers.js").Packed & {name: string}} PackedTensor */

/** @type {Map<number, Tensor>} */
const unpacked = new Map();

/**
 * Tensor number `id` of the page.
 * @param {number} id
 */
export function tensor(id) {
  const found = unpacked.get(id) ?? new Tensor(pageData.tensors[id]);
  unpacked.set(id, found);
  return found;
}

/** An element goes by its position in row-major order. The page may hold only the first of them. */
export class Tensor {
  /** @param {PackedTensor} packed */
  constructor(packed) {
    this.name = packed.name;
    this.shape = packed.shape;
    this.numbers = unpack(packed);
    this.peak = peak(this.numbers) || 1;
    this.size = this.shape.reduce((a, b) => a * b, 1);
    this.strides = this.shape.map((_, axis) => this.shape.slice(axis + 1).reduce((a, b) => a * b, 1));
    this.rows = this.shape.at(-2) ?? 1;
    this.columns = this.shape.at(-1) ?? 1;
  }

  /** @param {number} at */
  index(at) {
    return this.shape.map((length, axis) => Math.floor(at / this.strides[axis]) % length);
  }

  /**
   * As in "W[0, 2]".
   * @param {number} at
   */
  element(at) {
    return this.shape.length ? `${this.name}[${this.index(at).join(", ")}]` : this.name;
  }

  /**
   * The slice of the element `at`, with some elements marked.
   * @param {number} at @param {Set<number>} marked @param {((at: number) => void)=} choose
   */
  figure(at, marked, choose) {
    const { rows, columns } = this,
      start = at - (at % (rows * columns));
    const slice = this.shape.length > 2 ? `[${this.index(at).slice(0, -2).join(", ")}, :, :]` : "";
    const figure = html("figure", {}, html("h3", {}, this.name + slice));
    if (!this.size) return figure;
    const shownRows = near(Math.floor((at - start) / columns), rows, 6);
    const shownColumns = near(at % columns, columns, innerWidth > 640 ? 6 : 4);
    if (shownRows.length * shownColumns.length < rows * columns)
      figure.append(this.map(start, marked, choose));
    const heading = (/** @type {number | string} */ n) => html("th", {}, String(n));
    const table = html("table", choose ? { tabindex: 0, role: "grid", "aria-label": this.name } : {});
    if (this.shape.length) table.append(html("tr", {}, ...["", ...shownColumns].map(heading)));
    for (const row of shownRows) {
      const cells = shownColumns.map((column) => this.cell(start + row * columns + column, marked, choose));
      table.append(html("tr", {}, heading(this.shape.length > 1 ? row : ""), ...cells));
    }
    table.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
      if (!step) return;
      event.preventDefault();
      if (at + step >= 0 && at + step < this.size) choose?.(at + step);
    };
    figure.append(table);
    if (this.numbers.length < this.size) {
      const [kept, all] = [this.numbers.length, this.size].map((n) => n.toLocaleString("en"));
      figure.append(remark(`The page has room for the first ${kept} of its ${all} numbers.`));
    }
    return figure;
  }

  /** @param {number} at @param {Set<number>} marked @param {((at: number) => void)=} choose */
  cell(at, marked, choose) {
    const x = this.numbers[at],
      attributes = { "data-at": at, class: marked.has(at) ? "marked" : "" };
    const cell = html("td", attributes, x === undefined ? "?" : format(x));
    if (Number.isFinite(x)) cell.style.background = css(signColour((0.6 * x) / this.peak));
    cell.onclick = () => choose?.(at);
    return cell;
  }

  /** @param {number} start @param {Set<number>} marked @param {((at: number) => void)=} choose */
  map(start, marked, choose) {
    // Along an axis of more than 1,024 elements, a pixel shows the first of several.
    const [down, across] = [this.rows, this.columns].map((n) => Math.ceil(n / 1024));
    const width = Math.ceil(this.columns / across),
      height = Math.ceil(this.rows / down);
    const at = (/** @type {number} */ i) =>
      start + Math.floor(i / width) * down * this.columns + (i % width) * across;
    const canvas = bitmap(width, height, (i) => signColour((this.numbers[at(i)] ?? 0) / this.peak));
    const zoom = Math.min(330 / width, 120 / height, 20);
    const [w, h] = [Math.max(width * zoom, 20), Math.max(height * zoom, 12)];
    const shown = html("canvas", { width: Math.ceil(w), height: Math.ceil(h) });
    const pen = /** @type {CanvasRenderingContext2D} */ (shown.getContext("2d"));
    Object.assign(pen, { imageSmoothingEnabled: zoom < 1, strokeStyle: "#b3266e", lineWidth: 1.5 });
    pen.drawImage(canvas, 0, 0, w, h);
    const [dx, dy] = [w / this.columns, h / this.rows];
    for (const mark of marked) {
      const row = Math.floor((mark - start) / this.columns);
      pen.strokeRect((mark % this.columns) * dx, row * dy, Math.max(dx, 1), Math.max(dy, 1));
    }
    shown.onclick = ({ offsetX, offsetY }) => {
      const row = clamp(Math.floor(offsetY / dy), 0, this.rows - 1);
      choose?.(start + row * this.columns + clamp(Math.floor(offsetX / dx), 0, this.columns - 1));
    };
    return shown;
  }
}

/**
 * Up to `most` positions in a row that include `at`.
 * @param {number} at @param {number} length @param {number} most
 */
function near(at, length, most) {
  const first = clamp(at - (at % most), 0, length - most);
  return range(first, Math.min(first + most, length));
}
