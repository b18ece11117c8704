// One incident: what the watch saw, and what people have made of it.

import { address, call } from "../api.js";
import { h, redraw } from "../dom.js";
import { feed, follow } from "../feed.js";
import { date, duration, score, shortHash, when } from "../format.js";
import { resumeButton, snoozeButton } from "../parts/camera_parts.js";
import { chart } from "../parts/chart.js";
import { incidentTitle, reviewButtons, reviewChips } from "../parts/incident_parts.js";
import { every, loading } from "../parts/loading.js";
import { incidentPicture } from "../parts/picture.js";
import { card, facts, failure, heading, link } from "../parts/widgets.js";

const REPEATS = {
  stronger: "An alarm that was on grew much stronger.",
  moved: "An alarm that was on moved to another place.",
  renewed: "An alarm that was on came back.",
  resumed: "The alarm was still on when a snooze ended.",
};

export function incidentPage({ id, signal }) {
  const [snapshot, clip, scores, details] = Array.from({ length: 4 }, () => h("div"));
  const state = h("div.row"),
    review = h("div.row.filled"),
    cameraControls = h("div.row.filled");
  const top = heading("Incident", { back: "#/incidents", beside: state });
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
  let shown;
  const cameraNow = () => feed.state.cameras.find((own) => own.name === shown?.camera);
  const find = () => Promise.all([call(`GET incidents/${id}`), call(`GET incidents/${id}/scores`)]);
  const isGoingOn = (own) => own.standing.some((incident) => incident.id === id);
  const trigger = (own) => `${own.history_version} ${isGoingOn(own) && every(3)(own)}`;
  const status = loading(signal, trigger, find, ([incident, { samples }]) => {
    [shown, content.hidden] = [incident, false];
    top.querySelector("h1").textContent = incidentTitle(incident);
    const { ended, verdict, acknowledged, hazard } = incident;
    redraw(state, [ended, verdict, acknowledged], () => reviewChips(incident));
    redraw(review, [verdict, acknowledged], () => reviewButtons(incident));
    hint.hidden = !incident.first;
    redraw(snapshot, id, () => incidentPicture(incident, "snapshot.jpg"));
    redraw(clip, incident.clip_frames, (frames) => player(id, frames));
    const threshold =
      incident.threshold ?? cameraNow()?.[hazard === "fire" ? "threshold" : "smoke_threshold"];
    redraw(scores, samples, () =>
      chart(samples, hazard, threshold ?? 0.5, date(incident.time) / 1000),
    );
    redraw(details, incident, describe);
    showCamera();
  });
  function showCamera() {
    const camera = cameraNow();
    redraw(
      cameraControls,
      [camera?.key, camera?.snooze],
      () =>
        camera && [
          link(`#/cameras/${camera.key}`, "camera", "Live"),
          camera.snooze ? resumeButton(camera.key) : snoozeButton(camera.key, 30, "Snooze 30 min"),
        ],
    );
  }
  follow(signal, showCamera);
  return [top, status, content];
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
  const signed = (own) => own && `by ${own.by}, ${when(own.time)}`;
  const { time, ended, first, probability, threshold } = incident;
  return facts({
    Began: when(time),
    Lasted: first && ended && duration((date(ended) - date(time)) / 1000),
    Score: probability && `${score(probability, threshold)}, at a threshold of ${score(threshold)}`,
    Cause: REPEATS[incident.repeat],
    "Part of":
      first &&
      first !== incident.id &&
      h("a", { href: `#/incidents/${first}` }, "an earlier alarm"),
    Acknowledged: first && signed(incident.acknowledged),
    Verdict: incident.verdict && `${incident.verdict}, ${signed(incident.judged)}`,
    Model: h("code", shortHash(incident.model)),
  });
}
