// Scores against their threshold. The scale is in log-odds, so that one near 1 can be read.

import { clamp, h, place, svg } from "../dom.js";
import { date, score } from "../format.js";

const BELOW = 9,
  ABOVE = 5,
  GAP_SECONDS = 15;

const logit = (value) => Math.log(value / (1 - value));

/** From 0 to 1. Every threshold is at the same level. */
export const level = (value, threshold) =>
  clamp((logit(value) - logit(threshold) + BELOW) / (BELOW + ABOVE));

/** A sample is the time, the score for flames and that for smoke. `mark` is the time of an alarm. */
export function chart(samples, hazard, threshold, mark) {
  const column = hazard === "fire" ? 1 : 2,
    name = hazard === "fire" ? "Flames" : "Smoke";
  const scored = samples.filter((sample) => sample[column] != null);
  if (scored.length < 2) return h("p.muted", `${name}: no scores.`);
  const first = Math.min(samples[0][0], mark ?? Infinity),
    last = Math.max(samples.at(-1)[0], mark ?? 0);
  const x = (time) => (time - first) / (last - first || 1);
  const y = (value) => 1 - level(value, threshold);
  const gap = Math.max(GAP_SECONDS, (5 * (last - first)) / scored.length);
  const steps = scored.map(([time, ...scores], number) => {
    const isJoined = number && time - scored[number - 1][0] < gap;
    return `${isJoined ? "L" : "M"}${x(time).toFixed(4)} ${y(scores[column - 1]).toFixed(4)}h0`;
  });
  const plot = h(
    "div.plot",
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("rect.above", { width: 1, height: y(threshold) }),
      svg("path.threshold", { d: `M0 ${y(threshold)}H1` }),
      mark && svg("path.moment", { d: `M${x(mark)} 0V1` }),
      svg("path.scores", { d: steps.join("") }),
    ),
    place(h("span", `threshold ${score(threshold)}`), 0, y(threshold)),
  );
  const values = scored.map((sample) => sample[column]);
  const [least, most] = [Math.min, Math.max].map((pick) => score(pick(...values), threshold));
  const range = `from ${least} to ${most}`;
  const clock = (time) => h("span", date(time).toLocaleTimeString());
  return h(
    "figure.chart",
    h("figcaption", h("b", name), ` ${range}`),
    plot,
    h("div.axis", clock(first), clock(last)),
  );
}
