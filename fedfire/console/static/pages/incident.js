// One incident: what the watch saw, and what people have made of it.

import { address, call } from "../api.js";
import { h, redraw } from "../dom.js";
import { feed, follow } from "../feed.js";
import { date, duration, score, sentence, shortHash, when } from "../format.js";
import { resumeButton, snoozeButton } from "../parts/camera_parts.js";
import { chart } from "../parts/chart.js";
import { incidentTitle, reviewButtons, reviewChips } from "../parts/incident_parts.js";
import { every, loading } from "../parts/loading.js";
import { incidentPicture } from "../parts/picture.js";
import { card, facts, failure, heading, link } from "../parts/widgets.js";

const REPEATS = {
  stronger: "It grew much stronger.",
  moved: "It appeared in another place.",
  renewed: "It had died down, and came back.",
  resumed: "The alarm was still on when a snooze ended.",
};

export function incidentPage({ id, signal }) {
  const snapshot = h("div");
  const clip = h("div");
  const scores = h("div");
  const details = h("div");
  const chips = h("div.row");
  const review = h("div.row.filled");
  const cameraControls = h("div.row.filled");
  const top = heading("Incident", { back: "#/incidents", beside: chips });
  const hint = h(
    "small",
    "A verdict makes its pictures examples to learn from. Tap it again to take it back.",
  );
  const content = h(
    "div.columns",
    { hidden: true },
    h("div.stack", snapshot, card(null, review, hint, cameraControls)),
    h("div.stack", card("Clip", clip), card("Scores", scores), card("Details", details)),
  );
  let cameraName;
  const cameraNow = () => feed.state.cameras.find((camera) => camera.name === cameraName);

  function showIncident([incident, { samples }]) {
    const { ended, verdict, acknowledged, hazard } = incident;
    cameraName = incident.camera;
    content.hidden = false;
    hint.hidden = !incident.first;
    top.querySelector("h1").textContent = incidentTitle(incident);
    redraw(chips, [ended, verdict, acknowledged], () => reviewChips(incident));
    redraw(review, [verdict, acknowledged], () => reviewButtons(incident));
    redraw(snapshot, [id, incident.worsened], () => incidentPicture(incident, "snapshot.jpg"));
    redraw(clip, incident.clip_frames, (frames) => player(id, frames));
    redraw(details, incident, describe);

    const thresholdNow = cameraNow()?.[hazard === "fire" ? "threshold" : "smoke_threshold"];
    const threshold = incident.threshold ?? thresholdNow ?? 0.5;
    redraw(scores, samples, () => chart(samples, hazard, threshold, date(incident.time) / 1000));
    showCamera();
  }

  function showCamera() {
    const camera = cameraNow();
    redraw(cameraControls, [camera?.key, camera?.snooze], () => camera && controlsOf(camera));
  }

  // While its alarm is on, its scores grow without any change in the history.
  function trigger(state) {
    const isStanding = state.standing.some((incident) => incident.id === id);
    return `${state.history_version} ${isStanding ? every(3)(state) : "over"}`;
  }

  const fetchIncident = () =>
    Promise.all([call(`GET incidents/${id}`), call(`GET incidents/${id}/scores`)]);
  const status = loading(signal, trigger, fetchIncident, showIncident);
  follow(signal, showCamera);
  return [top, status, content];
}

function controlsOf({ key, snooze }) {
  return [
    link(`#/cameras/${key}`, "camera", "Live"),
    snooze ? resumeButton(key) : snoozeButton(key, 30, "Snooze 30 min"),
  ];
}

function player(id, frames) {
  if (!frames) return h("p.muted", "There is no clip.");
  const video = h("video", {
    src: address(`incidents/${id}/clip.mp4`, { v: frames }),
    controls: true,
    loop: true,
    playsinline: true,
    autoplay: !matchMedia("(prefers-reduced-motion)").matches,
    "aria-label": "The seconds around the incident",
    onerror: () => video.replaceWith(failure("The clip cannot be played.")),
  });
  return Object.assign(video, { muted: true });
}

function describe(incident) {
  const signed = (signature) => signature && `by ${signature.by}, ${when(signature.time)}`;
  const { time, ended, first, probability, threshold } = incident;
  const isSequel = first && first !== incident.id;
  return facts({
    Began: when(time),
    Lasted: first && ended && duration((date(ended) - date(time)) / 1000),
    Score: probability && `${score(probability, threshold)}, at a threshold of ${score(threshold)}`,
    "Got worse": incident.worsened && when(incident.worsened),
    Cause: REPEATS[incident.repeat] ?? (incident.reason && sentence(incident.reason)),
    "Part of": isSequel && h("a", { href: `#/incidents/${first}` }, "an earlier alarm"),
    Acknowledged: first && signed(incident.acknowledged),
    Verdict: incident.verdict && `${incident.verdict}, ${signed(incident.judged)}`,
    Model: h("code", shortHash(incident.model)),
  });
}
