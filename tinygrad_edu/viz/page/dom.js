// Finding and making elements. Text only ever goes in as text.

/** @typedef {Record<string, string | number>} Attributes */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** What Python wrote into the page. */
export const pageData = JSON.parse(byId("data").textContent ?? "");

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {(Node | string)[]} children
 */
export function fill(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {(Node | string)[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {(Node | string)[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * A line of small print.
 * @param {string} words
 */
export function remark(words) {
  return html("p", { class: "quiet" }, words);
}

/**
 * Let a part of a drawing be reached with Tab and pressed like a button.
 * @param {SVGElement} element @param {string} name @param {() => void} action
 */
export function pressable(element, name, action) {
  fill(element, { tabindex: 0, role: "button", "aria-label": name });
  element.onclick = action;
  element.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  };
}

/**
 * Answer keys anywhere in the page, unless the focused control has a use for them.
 * @param {Record<string, () => void>} actions by the key's name, such as "Home" or "Shift+ArrowLeft"
 */
export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const target = /** @type {Element} */ (event.target);
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    const users = event.key === " " ? "button, select, summary" : "select, input[type=number]";
    if (!action || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key !== "Escape" && target.matches(users)) return;
    event.preventDefault();
    action();
  });
}
