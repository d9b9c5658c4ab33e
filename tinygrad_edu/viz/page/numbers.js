// Numbers as text and as colour, as style.py has them in the drawings.

/** @typedef {{shape: number[], type: "f4" | "f8" | "u1", data: string}} Packed an array's bytes, in base64 */
/** @typedef {[number, number, number]} Colour */

/**
 * As in plots.py.
 * @type {Colour[]}
 */
export const PALETTE = [
  [47, 127, 193],
  [232, 130, 30],
  [0, 158, 115],
  [204, 121, 167],
  [240, 228, 66],
  [86, 180, 233],
  [213, 94, 0],
  [68, 68, 68],
];

/** @param {Packed} packed */
export function unpack({ type, data }) {
  const text = atob(data),
    bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return type === "u1"
    ? bytes
    : type === "f4"
      ? new Float32Array(bytes.buffer)
      : new Float64Array(bytes.buffer);
}

/** @type {Map<Packed, ReturnType<typeof unpack>>} */
const opened = new Map();

/**
 * The elements of `packed[...index]`.
 * @param {Packed} packed @param {number[]} index
 */
export function part(packed, ...index) {
  const numbers = opened.get(packed) ?? unpack(packed);
  opened.set(packed, numbers);
  let start = 0,
    size = numbers.length;
  index.forEach((i, axis) => (start += i * (size /= packed.shape[axis])));
  return Array.from(numbers.subarray(start, start + size));
}

/** @param {number} x @param {number} low @param {number} high */
export function clamp(x, low, high) {
  return Math.max(Math.min(x, high), low);
}

/**
 * The whole numbers from `start` to before `stop`.
 * @param {number} start @param {number} stop
 */
export function range(start, stop) {
  return Array.from({ length: Math.max(stop - start, 0) }, (_, i) => start + i);
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((a, b) => a + b, 0);
}

/**
 * A number in few characters, with a true minus sign.
 * @param {number} x
 */
export function format(x, digits = 4) {
  const size = Math.abs(x),
    rounded = Number(x.toPrecision(digits));
  const plain = size >= 10 ** digits ? x.toFixed(0) : String(rounded);
  const text = size && (size < 1e-4 || size >= 10 ** Math.max(digits, 6)) ? rounded.toExponential() : plain;
  return text.replace("e+", "e").replace("Infinity", "inf").replaceAll("-", "−");
}

/**
 * The largest finite magnitude.
 * @param {Iterable<number>} numbers
 */
export function peak(numbers) {
  let largest = 0;
  for (const x of numbers) if (Number.isFinite(x)) largest = Math.max(largest, Math.abs(x));
  return largest;
}

/**
 * `colour` thinned with white.
 * @param {Colour} colour @param {number} strength @returns {Colour}
 */
export function tint([r, g, b], strength) {
  return [255 + (r - 255) * strength, 255 + (g - 255) * strength, 255 + (b - 255) * strength];
}

/**
 * Blue at −1, white at 0, orange at 1, and black for NaN or infinity.
 * @param {number} x @returns {Colour}
 */
export function signColour(x) {
  return Number.isFinite(x) ? tint(PALETTE[x < 0 ? 0 : 1], Math.abs(x)) : [31, 36, 48];
}

/** @param {Colour} colour */
export function css(colour) {
  return `rgb(${colour.map(Math.round)})`;
}

/**
 * A canvas with one pixel for each number.
 * @param {number} width @param {number} height @param {(i: number) => Colour} colourOf row by row
 */
export function bitmap(width, height, colourOf) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let i = 0; i < width * height; i++) image.data.set(colourOf(i), 4 * i);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
