// A camera's state, scores and snooze, as several pages show them.

import { call } from "../api.js";
import { h, place } from "../dom.js";
import { feed } from "../feed.js";
import { score, sentence } from "../format.js";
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

export const chips = (found) => found.map((condition) => chip(...condition));

/** Its scores, or why it has none. */
export function scoresOrFault(camera) {
  return !camera.sees && camera.fault ? h("p.reason", sentence(camera.fault)) : meters(camera);
}

function meters(camera) {
  const meter = (name, value, threshold) => {
    const bar = h(value >= threshold ? "i.is-above" : "i");
    const percent = value == null ? 0 : Math.max(2, 100 * level(value, threshold));
    bar.style.width = `${percent}%`;
    const track = h("span.track", bar, place(h("b"), level(threshold, threshold), 0));
    const figures = h("span", h("b", score(value, threshold)), ` · alarm at ${score(threshold)}`);
    return [h("span", name), track, figures];
  };
  const fire = feed.isLost ? null : camera.fire_score;
  const smoke = feed.isLost ? null : camera.smoke_score;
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
