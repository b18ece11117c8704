// A camera's state, scores and snooze, as several pages show them.

import { call } from "../api.js";
import { h, place } from "../dom.js";
import { feed } from "../feed.js";
import { score } from "../format.js";
import { level } from "./chart.js";
import { button, chip } from "./widgets.js";

/** Each as the arguments of a chip, worst first. */
export function conditions(camera) {
  if (feed.isLost) return [["unknown", "offline", "Unknown"]];
  const found = [
    camera.alarm && ["alarm", "fire", "FIRE"],
    camera.smoke && ["alarm", "smoke", "SMOKE"],
    !camera.sees && ["warning", "blind", "Blind"],
    camera.snooze && ["snoozed", "snooze", "Snoozed"],
  ].filter(Boolean);
  return found.length ? found : [["good", "check", "Watching"]];
}

export const chips = (found) => found.map((own) => chip(...own));

export function meters(camera) {
  const meter = (name, value, threshold) => {
    const bar = h(value >= threshold ? "i.is-above" : "i");
    bar.style.width = `${value == null ? 0 : Math.max(2, 100 * level(value, threshold))}%`;
    const track = h("span.track", bar, place(h("b"), level(threshold, threshold), 0));
    const figures = h("span", h("b", score(value, threshold)), ` · alarm at ${score(threshold)}`);
    return [h("span", name), track, figures];
  };
  const [fire, smoke] = feed.isLost ? [] : [camera.fire_score, camera.smoke_score];
  return h(
    "div.meters",
    meter("Flames", fire, camera.threshold),
    camera.smoke_threshold && meter("Smoke", smoke, camera.smoke_threshold),
  );
}

export function snoozeButton(key, minutes, text) {
  return button(text, () => call(`POST cameras/${key}/snooze`, { minutes }), { symbol: "snooze" });
}

export const resumeButton = (key) =>
  button("End snooze", () => call(`DELETE cameras/${key}/snooze`), { symbol: "bell" });
