// The stepper: plays the steps of one view of a graph, and moves into and out of its folds.

import { Camera } from "./camera.js";
import { byId, html, onKeys, pageData, pressable } from "./dom.js";
import { inspect, isInspecting } from "./inspector.js";
import { followAddress, Player, setAddress } from "./player.js";
import { Sheet } from "./sheet.js";

/**
 * @typedef {object} Box
 * @property {string} title
 * @property {number[]} entries what the inspector shows of it
 * @property {number[]} insides the views that look into it
 * @property {string} limit what the page had no room for
 */
/**
 * @typedef {object} View the whole graph, or one inside of a fold, as views.py writes them
 * @property {string} title
 * @property {string} svg
 * @property {import("./sheet.js").Frame[]} frames
 * @property {Record<string, Box>} boxes
 * @property {[number, string] | null} fold the view and the box that it looks into
 */

/** @type {View[]} */
const views = pageData.views;
const turn = /** @type {HTMLSelectElement} */ (byId("turn"));
/**
 * The step at which each view was left.
 * @type {Map<number, number>}
 */
const bookmarks = new Map();
const camera = new Camera(byId("view"), () => sheet.showAll()); // before the player, which leaves it Shift+←
const player = new Player(showStep, 2000);
let current = 0;
/** @type {Sheet} */
let sheet;

/** @param {number} position */
function showStep(position) {
  const frame = views[current].frames[position];
  if (!frame) return;
  document.body.className = byId("phase").textContent = frame.phase;
  byId("title").textContent = frame.title;
  byId("lines").replaceChildren(...frame.lines.map((line) => html("p", {}, line)));
  byId("count").textContent = `${position} / ${player.last}`;
  sheet.show(position); // after the words, which decide how much room is left
  bookmarks.set(current, position);
  setAddress(current ? `in${current}/${position}` : `${position}`);
}

/** @param {number} number @param {number} position */
function openView(number, position) {
  const view = views[(current = number)];
  if (isInspecting()) closeInspector();
  if (!view.frames.length) document.body.className = "still";
  showTrail(view);
  sheet = new Sheet(view.svg, view.frames, camera);
  for (const node of sheet.nodes) {
    const box = view.boxes[node.id];
    if (!box) continue;
    pressable(node, box.title, () => (box.insides.length ? enter(box, node) : select(box, node)));
    node.addEventListener("focus", () => node.matches(":focus-visible") && reveal(node));
  }
  player.last = Math.max(view.frames.length - 1, 0);
  player.go(position);
}

/** @param {View} view */
function showTrail({ fold }) {
  byId("trail").hidden = !fold;
  if (!fold) return;
  const box = views[fold[0]].boxes[fold[1]];
  turn.replaceChildren(
    ...box.insides.map((number) => html("option", { value: number }, views[number].title)),
  );
  turn.value = String(current);
  byId("limit").textContent = box.limit;
  byId("whole").onclick = () => select(box, null);
}

/**
 * Look into a fold. The backward pass goes on inside it, where it begins: at the last turn.
 * @param {Box} box @param {SVGGElement} node
 */
function enter({ insides }, node) {
  for (const inside of insides) views[inside].fold = [current, node.id]; // any box of a loop leads to its turns
  const isBackward = document.body.matches(".backward, .done");
  const isTurn = (/** @type {number} */ inside) => views[inside].title.startsWith("turn ");
  const alike = insides.filter((inside) => isTurn(inside) === isTurn(insides[0]));
  const number = alike[isBackward ? alike.length - 1 : 0];
  const { frames } = views[number];
  openView(number, isBackward ? frames.findIndex((frame) => frame.phase === "backward") : 0);
  byId("out").focus();
}

function leave() {
  const { fold } = views[current];
  if (!fold) return;
  const [number, id] = fold;
  openView(
    number,
    bookmarks.get(number) ??
      Math.max(
        views[number].frames.findIndex((frame) => frame.box === id),
        0,
      ),
  );
  byId(id).focus({ preventScroll: true });
}

/** @param {SVGGElement} node */
function reveal(node) {
  if (!node.matches(".gathered")) camera.reach(sheet.place(node.id));
}

/** @param {Box} box @param {SVGGElement | null} node */
function select(box, node) {
  player.pause();
  document.querySelector(".selected")?.classList.remove("selected");
  node?.classList.add("selected");
  inspect(
    box.title,
    box.entries.map((number) => pageData.entries[number]),
    box.limit,
    closeInspector,
  );
}

function closeInspector() {
  const node = /** @type {SVGGElement | null} */ (document.querySelector(".selected"));
  byId("inspector").hidden = true;
  node?.classList.remove("selected");
  node?.focus({ preventScroll: true });
}

/** The window has changed size, or the inspector has taken some of it. */
function refit() {
  const frame = views[current].frames[player.position];
  const selected = /** @type {SVGGElement | null} */ (document.querySelector(".selected"));
  if (frame) sheet.follow(selected ? { ...frame, box: selected.id, grads: {} } : frame);
  else if (!camera.chosen) sheet.home();
}

byId("out").onclick = leave;
turn.onchange = () => openView(Number(turn.value), player.position);
onKeys({ Escape: () => (isInspecting() ? closeInspector() : leave()) });
followAddress((place) => {
  const [, inside, position] = /^(?:in(\d+)\/)?(\d*)/.exec(place) ?? [];
  openView(Number(inside) in views ? Number(inside) : 0, Number(position));
});
new ResizeObserver(refit).observe(byId("view"));
