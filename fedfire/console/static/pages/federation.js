// The round, and every site's standing, as `fedfire federation status` gives them.

import { call } from "../api.js";
import { h } from "../dom.js";
import { capital, shortHash } from "../format.js";
import { every, loaded } from "../parts/loading.js";
import { card, chip, empty, facts, failure, heading, table } from "../parts/widgets.js";

export function federationPage({ signal }) {
  const content = loaded(
    signal,
    every(5),
    () => call("GET federation"),
    ({ exists, summary, trouble }) => {
      if (!exists)
        return empty(
          "federation",
          "This site is in no federation. Start the watch on a node's bundle to see one here.",
        );
      if (trouble)
        return [failure(trouble), h("p.muted", "This site's cameras are watched all the same.")];
      return summary
        ? [summary.stuck && failure(summary.stuck), round(summary), sites(summary)]
        : empty("clock", "Asking the other sites…");
    },
  );
  return [heading("Federation"), content];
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

function sites({ sites: all, own }) {
  const row = ({ name, conditions, watch, privacy, version, weight }) => [
    [name, name === own && h("span.muted", " (this site)")],
    h(
      "div.row",
      conditions.length
        ? conditions.map((one) => chip("warning", "warning", capital(one)))
        : chip("good", "check", "Ready"),
    ),
    cameras(watch),
    h("code", shortHash(watch?.model)),
    spending(privacy),
    weight == null ? "–" : weight.toFixed(2),
    version ?? "–",
  ];
  const notes = all.flatMap((site) => site.notes);
  return card(
    "Sites",
    table(
      ["Site", "Standing", "Cameras", "Active model", "Privacy spent", "Weight", "Version"],
      all.map(row),
    ),
    notes.length > 0 &&
      h(
        "ul",
        notes.map((note) => h("li", note)),
      ),
  );
}

function spending(privacy) {
  if (!privacy) return "–";
  const { epsilon, budget, rounds_left: left } = privacy;
  return `Epsilon ${+epsilon.toPrecision(3)} of ${budget}; rounds left: ${left}`;
}

function cameras(watch) {
  if (!watch || watch.state === "unknown") return "Unknown";
  return watch.state === "none"
    ? "No watch"
    : `${watch.working_cameras} of ${watch.cameras} working`;
}
