// The buttons, the slider and the keys that move through a page's steps, and the address that names a step.

import { byId, fill, onKeys } from "./dom.js";
import { clamp } from "./numbers.js";

export class Player {
  position = 0;
  last = 0;
  timer = 0;
  slider = /** @type {HTMLInputElement} */ (byId("slider"));

  /** @param {(position: number) => void} show @param {number} pace milliseconds for each step of play */
  constructor(show, pace) {
    this.show = show;
    this.pace = pace;
    const first = () => this.go(0),
      back = () => this.go(this.position - 1);
    const last = () => this.go(this.last),
      next = () => this.go(this.position + 1);
    const play = () => (this.timer ? this.pause() : this.play());
    for (const [id, action] of Object.entries({ first, back, play, next, last })) byId(id).onclick = action;
    // A presenter's remote control sends PageUp and PageDown.
    onKeys({
      Home: first,
      ArrowLeft: back,
      PageUp: back,
      " ": play,
      ArrowRight: next,
      PageDown: next,
      End: last,
    });
    this.slider.oninput = () => this.go(Number(this.slider.value));
  }

  /** @param {number} wanted */
  go(wanted) {
    this.pause();
    this.moveTo(wanted);
  }

  /** @param {number} wanted */
  moveTo(wanted) {
    this.position = clamp(wanted, 0, this.last);
    Object.assign(this.slider, { max: this.last, value: this.position });
    for (const id of ["first", "back", "next", "last"]) {
      // A button that is really disabled would drop the keyboard's focus.
      const end = id === "first" || id === "back" ? 0 : this.last;
      fill(byId(id), { "aria-disabled": String(this.position === end) });
    }
    this.show(this.position);
  }

  play() {
    this.moveTo(this.position === this.last ? 0 : this.position + 1);
    const advance = () => (this.position === this.last ? this.pause() : this.moveTo(this.position + 1));
    this.timer = setInterval(advance, this.pace);
    byId("play").textContent = "Pause";
  }

  pause() {
    clearInterval(this.timer);
    this.timer = 0;
    byId("play").textContent = "Play";
  }
}

/**
 * Call `visit` with what follows the # now, and whenever the reader changes it.
 * @param {(place: string) => void} visit
 */
export function followAddress(visit) {
  addEventListener("hashchange", () => visit(location.hash.slice(1)));
  visit(location.hash.slice(1));
}

/** @param {string} place */
export function setAddress(place) {
  // Inside a notebook, the page has no address of its own.
  if (location.protocol !== "about:") history.replaceState(null, "", `#${place}`);
}
