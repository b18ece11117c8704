// Points on a picture that a finger, a mouse or the arrow keys can move.

import { clamp, h, place } from "../dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEP = 0.01;
const LARGE_STEP = 0.1;

const onPicture = (point) => point.map((share) => Number(clamp(share).toFixed(3)));

export function pointOf(event, frame) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return onPicture([(event.clientX - left) / width, (event.clientY - top) / height]);
}

/** It changes `point` in place. */
export function handle(label, point, frame, onMove) {
  const element = place(h("button.handle", { type: "button", "aria-label": label }), ...point);
  const move = (to) => {
    place(element, ...Object.assign(point, to));
    onMove();
  };
  element.addEventListener("pointerdown", (event) => element.setPointerCapture(event.pointerId));
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) move(pointOf(event, frame));
  });
  element.addEventListener("click", (event) => event.stopPropagation());
  element.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const step = event.shiftKey ? LARGE_STEP : STEP;
    move(onPicture(point.map((share, axis) => share + step * ARROWS[event.key][axis])));
  });
  return element;
}
