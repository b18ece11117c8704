// Scores against their threshold. The scale is in log-odds, so that one near 1 can be read.

import { clamp, h, place, svg } from "../dom.js";
import { date, score } from "../format.js";

const LOGITS_BELOW = 9;
const LOGITS_ABOVE = 5;
const GAP_SECONDS = 15;

const logit = (value) => Math.log(value / (1 - value));

/** From 0 to 1. Every threshold is at the same level. */
export const level = (value, threshold) =>
  clamp((logit(value) - logit(threshold) + LOGITS_BELOW) / (LOGITS_BELOW + LOGITS_ABOVE));

/** A sample is a time, the score for flames and that for smoke. `mark` is an alarm's time. */
export function chart(samples, hazard, threshold, mark) {
  const column = hazard === "fire" ? 1 : 2;
  const name = hazard === "fire" ? "Flames" : "Smoke";
  const scored = samples.filter((sample) => sample[column] != null);
  if (scored.length < 2) return h("p.muted", `${name}: no scores.`);

  const first = Math.min(samples[0][0], mark ?? Infinity);
  const last = Math.max(samples.at(-1)[0], mark ?? 0);
  const x = (time) => (time - first) / (last - first || 1);
  const y = (value) => 1 - level(value, threshold);
  const gap = Math.max(GAP_SECONDS, (5 * (last - first)) / scored.length);
  const steps = scored.map(([time, ...scores], number) => {
    const isJoined = number > 0 && time - scored[number - 1][0] < gap;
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
  const lowest = score(Math.min(...values), threshold);
  const highest = score(Math.max(...values), threshold);
  const clock = (time) => h("span", date(time).toLocaleTimeString());
  return h(
    "figure.chart",
    h("figcaption", h("b", name), ` from ${lowest} to ${highest}`),
    plot,
    h("div.axis", clock(first), clock(last)),
  );
}
