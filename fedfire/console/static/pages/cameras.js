// Every camera's live picture, scores and state.

import { h, keyedList, redraw } from "../dom.js";
import { feed, follow } from "../feed.js";
import { plural, sentence } from "../format.js";
import { chips, conditions, meters } from "../parts/camera_parts.js";
import { livePicture } from "../parts/picture.js";
import { heading } from "../parts/widgets.js";

export function camerasPage({ signal }) {
  const grid = h("div.grid.cameras"),
    summary = h("span.muted"),
    caveat = h("p.muted");
  const show = keyedList(grid, (camera) => camera.key, tile);
  follow(signal, ({ cameras, synthetic }) => {
    show(cameras.toSorted((a, b) => urgency(b) - urgency(a)));
    const working = cameras.filter((camera) => camera.sees).length;
    summary.textContent = feed.isLost
      ? ""
      : `${working} of ${plural(cameras.length, "camera")} working`;
    caveat.textContent = synthetic
      ? "The active model was trained on synthetic images. It says nothing about real fires."
      : "";
  });
  return [heading("Cameras", { beside: summary }), h("div.stack", grid, caveat)];
}

const urgency = (camera) => (camera.alarm || camera.smoke ? 2 : Number(!camera.sees));

function tile({ name, key }) {
  const picture = livePicture(name, "small"),
    state = h("div.row"),
    scores = h("div");
  const caption = h("div.caption", h("div.spread", h("h2", name), state), scores);
  const element = h("a.tile", { href: `#/cameras/${key}` }, picture, caption);
  element.update = (camera) => {
    picture.update(camera);
    element.dataset.tone = conditions(camera)[0][0];
    redraw(state, conditions(camera), chips);
    const fault = !camera.sees && camera.fault;
    scores.replaceChildren(fault ? h("p.reason", sentence(fault)) : meters(camera));
  };
  return element;
}
