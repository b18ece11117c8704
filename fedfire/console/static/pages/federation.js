// The round, and every site's standing, as `fedfire federation status` gives them.

import { call } from "../api.js";
import { h } from "../dom.js";
import { capital, shortHash } from "../format.js";
import { every, loaded } from "../parts/loading.js";
import { card, chip, empty, facts, failure, heading, table } from "../parts/widgets.js";

export function federationPage({ signal }) {
  const content = loaded(signal, every(5), () => call("GET federation"), federation);
  return [heading("Federation"), content];
}

function federation({ exists, summary, trouble }) {
  if (!exists) {
    const remedy = "Start the watch on a node's bundle to see one here.";
    return empty("federation", `This site is in no federation. ${remedy}`);
  }
  if (trouble) {
    return [failure(trouble), h("p.muted", "This site's cameras are watched all the same.")];
  }
  if (!summary) return empty("clock", "Asking the other sites…");
  return [summary.stuck && failure(summary.stuck), round(summary), sites(summary)];
}

function round(summary) {
  const { campaign, training, topology, coordinator, block } = summary;
  return card(
    campaign ? `Campaign ${campaign}, round ${summary.round}` : "No campaign yet",
    facts({
      State: training ? "Training" : "Waiting for the next campaign",
      Coordinator: topology === "fixed" ? "The server" : coordinator,
      Block: block != null && String(block),
    }),
  );
}

function sites({ sites: all, own: thisSite }) {
  const row = ({ name, conditions, watch, privacy, version, weight }) => [
    [name, name === thisSite && h("span.muted", " (this site)")],
    h(
      "div.row",
      conditions.length
        ? conditions.map((condition) => chip("warning", "warning", capital(condition)))
        : chip("good", "check", "Ready"),
    ),
    cameras(watch),
    h("code", shortHash(watch?.model)),
    privacy ? `Epsilon ${privacy.budget}` : "–",
    weight == null ? "–" : weight.toFixed(2),
    version ?? "–",
  ];
  const notes = all.flatMap((site) => site.notes).map((note) => h("li", note));
  return card(
    "Sites",
    table(
      ["Site", "Standing", "Cameras", "Active model", "Privacy", "Weight", "Version"],
      all.map(row),
    ),
    notes.length > 0 && h("ul", notes),
  );
}

function cameras(watch) {
  if (!watch || watch.state === "unknown") return "Unknown";
  return watch.state === "none"
    ? "No watch"
    : `${watch.working_cameras} of ${watch.cameras} working`;
}
