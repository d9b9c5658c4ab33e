// The sum that made one element of a gradient. sums.py has found its terms, and this writes them out.

import { html, remark } from "./dom.js";
import { format, range, sum } from "./numbers.js";
import { tensor } from "./tensor.js";

/** @typedef {import("./tensor.js").Tensor} Tensor */
/**
 * @typedef {object} Use one op's part of a Value's gradient: Σⱼ upstream[j] · slopeⱼ for each element
 * @property {string} title the op's formula
 * @property {string} result the name of its result
 * @property {number} upstream the tensor of that result's gradient
 * @property {number | null} factor the tensor whose elements are the slopes, if there is one
 * @property {[number, number][][]} terms for the first elements: each j, with its slope or its place
 * @property {[number, number][] | null} steps how a step along each axis changes the first element's terms
 */

const FEW_TERMS = 12; // further ones are shown on request
const MANY_TERMS = 1000; // and beyond these, only as their sum

/** @param {Use} use @param {number[]} index @param {number} at @returns {[number, number][] | undefined} */
function termsOf({ terms, steps }, index, at) {
  if (!steps) return terms[at];
  const [dj, dk] = [0, 1].map((side) => sum(index.map((i, axis) => i * steps[axis][side])));
  return terms[0].map(([j, k]) => [j + dj, k + dk]);
}

/**
 * Enough digits for the products, as written, to add up.
 * @param {[number, number][]} pairs
 */
function digitsFor(pairs) {
  const total = (/** @type {number} */ digits) => {
    const rounded = (/** @type {number} */ x) => Number(x.toPrecision(digits));
    return sum(pairs.map(([a, b]) => rounded(rounded(a) * rounded(b))));
  };
  return (
    range(4, 17).find((digits) => !(Math.abs(total(digits) - total(17)) > 1e-3 * Math.abs(total(17)))) ?? 17
  );
}

/** @param {string} words @param {string} product @param {string} amount */
function line(words, product, amount, kind = "") {
  return html("tr", { class: kind }, ...[words, product, amount].map((text) => html("td", {}, text)));
}

/**
 * What `use` gives to the element `at` of `value`.
 * @param {Use} use @param {Tensor} value @param {number} at
 */
function explainUse(use, value, at) {
  const section = html("section", {}, html("h3", {}, `From ${use.title}`));
  const upstream = tensor(use.upstream),
    factor = use.factor === null ? null : tensor(use.factor);
  const terms = termsOf(use, value.index(at), at);
  const pairs = terms?.map(
    ([j, k]) =>
      /** @type {[number, number]} */ ([upstream.numbers[j], factor ? factor.numbers[k] : Number(k)]),
  );
  if (!terms || !pairs || pairs.flat().some((x) => x === undefined)) {
    const stored = `The page has room for the sums of this tensor's first ${use.terms.length} elements.`;
    section.append(remark(terms || !use.terms.length ? "The page has no room for this sum." : stored));
    return { section, total: undefined };
  }
  const products = pairs.map(([a, b]) => a * b),
    total = sum(products),
    digits = digitsFor(pairs);
  const written = (/** @type {number} */ x) => format(x, digits);
  const table = html("table", { class: "terms" });
  const list = (/** @type {number} */ most) => {
    table.replaceChildren(
      ...terms.slice(0, most).map(([j, k], n) => {
        const result = upstream.element(j).replace(upstream.name, () => use.result);
        const slope = factor ? factor.element(k) : `∂${result}/∂${value.element(at)}`;
        const [a, b] = pairs[n].map(written);
        return line(
          `${upstream.element(j)} · ${slope}`,
          `${a} · ${b[0] === "−" ? `(${b})` : b} =`,
          written(products[n]),
        );
      }),
    );
    if (terms.length > most)
      table.append(line(`${terms.length - most} more terms`, "", written(sum(products.slice(most)))));
    if (terms.length !== 1)
      table.append(
        line(terms.length ? "Their sum" : "This element had no effect on it", "", format(total), "total"),
      );
  };
  list(FEW_TERMS);
  section.append(table);
  if (terms.length > FEW_TERMS) {
    const more = html("button", {}, "List more terms");
    more.onclick = () => list(table.rows.length > FEW_TERMS + 2 ? FEW_TERMS : MANY_TERMS);
    section.append(more);
  }
  const figures = [upstream, factor].flatMap((source, side) => {
    const marked = terms.map((term) => term[side]);
    return source && source.size > 1 && terms.length ? [source.figure(marked[0], new Set(marked))] : [];
  });
  section.append(html("div", { class: "row" }, ...figures));
  return { section, total };
}

/**
 * Every part of the element `at` of a gradient, and their total.
 * @param {Use[]} uses @param {number} unlisted further uses
 * @param {Tensor} value @param {Tensor} grad @param {number} at
 */
export function explainElement(uses, unlisted, value, grad, at) {
  const parts = uses.map((use) => explainUse(use, value, at)),
    sections = parts.map((part) => part.section);
  const totals = parts.flatMap((part) => part.total ?? []),
    whole = grad.numbers[at];
  if (!uses.length && unlisted) return [remark("The page has no room for the sums behind this gradient.")];
  if (totals.length < uses.length || whole === undefined) return sections;
  if (totals.some(Number.isNaN) && !Number.isNaN(whole)) {
    return [
      ...sections,
      remark("A NaN term does not count: it was discarded, or the loss took a stable route."),
    ];
  }
  const amounts = unlisted ? [...totals, whole - sum(totals)] : totals;
  const digits = digitsFor(amounts.map((x) => [x, 1]));
  const table = html(
    "table",
    { class: "terms" },
    ...amounts.map((x, n) => {
      return line(uses[n] ? `From ${uses[n].result}` : `From ${unlisted} more uses`, "", format(x, digits));
    }),
    line(grad.element(at), "", format(whole), "total"),
  );
  return amounts.length > 1 ? [html("section", {}, table), ...sections] : sections;
}
