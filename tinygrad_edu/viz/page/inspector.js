// The panel for a selected box: its values and gradients in full, and the sum behind any one element.

import { byId, html, remark } from "./dom.js";
import { clamp, format } from "./numbers.js";
import { explainElement } from "./sums.js";
import { tensor } from "./tensor.js";

/**
 * @typedef {object} Entry a Value, or like Values stacked along a first axis, as contents.py writes them
 * @property {number} value its tensor
 * @property {number | null} grad
 * @property {string[]} members the name of each Value in a stack
 * @property {import("./sums.js").Use[]} uses
 * @property {number} unlisted how many more uses it has
 */

const panel = byId("inspector");

export function isInspecting() {
  return !panel.hidden;
}

/** @param {string} title @param {Entry[]} entries @param {string} note @param {() => void} close */
export function inspect(title, entries, note, close) {
  const button = html("button", { id: "close", title: "Escape" }, "Close"),
    body = html("div");
  const names = entries.map((entry) => html("option", {}, tensor(entry.value).name));
  const choice = html("select", { "aria-label": "Which Value" }, ...names);
  const show = () => showEntry(body, entries[choice.selectedIndex]);
  Object.assign(choice, { hidden: entries.length < 2, onchange: show });
  button.onclick = close;
  panel.replaceChildren(html("header", {}, html("h2", {}, title), button), remark(note), choice, body);
  panel.hidden = false;
  if (entries.length) show();
  panel.focus();
}

/** @param {HTMLElement} body @param {Entry} entry */
function showEntry(body, entry) {
  const value = tensor(entry.value),
    grad = entry.grad === null ? null : tensor(entry.grad);
  const inputs = value.shape.map((length, axis) => {
    return html("input", {
      type: "number",
      min: 0,
      max: length - 1,
      "aria-label": `Position on axis ${axis}`,
    });
  });
  const chosen = html("p", { id: "element" }),
    figures = html("div", { class: "row" }),
    sums = html("div", { id: "sums" });

  /** @param {number} at */
  function choose(at) {
    const grids = () => [.../** @type {NodeListOf<HTMLElement>} */ (figures.querySelectorAll("[tabindex]"))];
    const focused = grids().findIndex((grid) => grid === document.activeElement);
    const both = grad ? [value, grad] : [value],
      member = entry.members[value.index(at)[0]];
    value
      .index(at)
      .forEach((i, axis) => inputs[axis].valueAsNumber === i || (inputs[axis].valueAsNumber = i));
    const names = member && !value.shape[1] ? [member, "its gradient"] : both.map((x) => x.element(at));
    const numbers = both.map((x) => (at < x.numbers.length ? format(x.numbers[at], 6) : "?"));
    chosen.textContent = numbers.map((number, i) => `${names[i]} = ${number}`).join(",  ");
    figures.replaceChildren(...(value.size > 1 ? both.map((x) => x.figure(at, new Set([at]), choose)) : []));
    sums.replaceChildren(...(grad ? explainElement(entry.uses, entry.unlisted, value, grad, at) : []));
    grids()[focused]?.focus();
  }

  for (const input of inputs) {
    input.oninput = () => {
      if (!input.value) return; // it is being retyped
      const index = inputs.map((each, axis) =>
        clamp(Math.floor(each.valueAsNumber) || 0, 0, value.shape[axis] - 1),
      );
      choose(index.reduce((at, i, axis) => at + i * value.strides[axis], 0));
    };
  }
  const position = html(
    "p",
    {},
    `Shape (${value.shape.join(", ")}${value.shape.length > 1 ? "" : ","}), element `,
    ...inputs,
  );
  body.replaceChildren(...(value.size > 1 ? [position] : []), figures, chosen, sums);
  if (value.size) choose(0);
}
