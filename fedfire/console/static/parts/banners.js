// What must not be overlooked, above every page and in the tab's title: worst first.

import { call } from "../api.js";
import { h, keyedList, redraw } from "../dom.js";
import { feed, follow } from "../feed.js";
import { capital, plural, sentence, when } from "../format.js";
import { resumeButton } from "./camera_parts.js";
import { icon } from "./icons.js";
import { beep } from "./sound.js";
import { button, link } from "./widgets.js";

export function showBanners(signal) {
  const container = document.getElementById("banners");
  const show = keyedList(container, (banner) => banner.key, bannerElement);
  follow(signal, (state) => {
    const kinds = [lost, standingAlarms, blindCameras, faults, endedAlarms, snoozes];
    const banners = kinds.flatMap((kind) => kind(state));
    show(banners);
    document.body.classList.toggle("is-lost", feed.isLost);
    document.title = [banners[0]?.title, state.site, "fedfire"].filter(Boolean).join(" · ");
    if (banners.some((banner) => banner.tone === "alarm")) beep(3);
    else if (feed.isLost) beep(1);
  });
  signal.addEventListener("abort", () => show([]));
}

function bannerElement() {
  const element = h("div");
  element.update = (banner) => {
    element.className = `banner ${banner.tone}`;
    redraw(element, banner, bannerContent);
  };
  return element;
}

function bannerContent({ symbol, title, detail, href, acknowledge, resume }) {
  const actions = [
    acknowledge && acknowledgeButton(acknowledge),
    resume && resumeButton(resume),
    href && link(href, null, "View"),
  ];
  return [icon(symbol), h("p", h("b", title), " ", h("span", detail)), h("div.row", actions)];
}

/** It names the newest incident that its banner tells of, so that a later one goes on waiting. */
function acknowledgeButton({ key, upTo }) {
  const acknowledge = () => call(`POST cameras/${key}/acknowledge`, { up_to: upTo });
  return button("Acknowledge", acknowledge, { symbol: "check", tone: "strong" });
}

const acknowledging = (pending) => ({ key: pending.key, upTo: pending.newest.id });

/** Tells of all that "Acknowledge" covers besides the incident that the banner is about. */
function othersWaiting({ number, fires }, hazardShown) {
  const counts = { fire: fires, smoke: number - fires };
  if (hazardShown) counts[hazardShown] -= 1;
  const others = Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([hazard, count]) => plural(count, `${hazard} alarm`));
  return others.length > 0 ? `Also waiting here: ${others.join(" and ")}.` : null;
}

const sentences = (...texts) => texts.filter(Boolean).join(" ");
const isAlarming = (camera) => camera.alarm || camera.smoke;

// Each of the following gives a list of banners.

function lost() {
  if (!feed.isLost) return [];
  const title = "No connection to the watch";
  const heardAt = when(feed.heardAt / 1000);
  const detail = `This page shows no new alarms. It was last up to date at ${heardAt}.`;
  return [{ key: "lost", tone: "lost", symbol: "offline", title, detail }];
}

/** From the cameras themselves, so that an alarm shows even before it has an incident. */
function standingAlarms(state) {
  const banners = state.cameras.filter(isAlarming).map((camera) => standingAlarm(state, camera));
  const urgency = (banner) => Number(banner.tone === "alarm");
  return banners.sort((first, second) => urgency(second) - urgency(first));
}

function standingAlarm(state, camera) {
  const hazard = camera.alarm ? "fire" : "smoke";
  // Oldest first: flames that follow smoke are the same fire.
  const incidents = state.standing.filter((standing) => standing.camera === camera.name);
  const incident = incidents.find((standing) => standing.hazard === hazard);
  const pending = state.pending.find(({ newest }) => newest.camera === camera.name);
  const isWaiting = incident && !incident.acknowledged && !incident.snoozed;
  const seenBy = pending ? null : incident?.acknowledged?.by;
  const isCalm = !pending && (seenBy || camera.snooze);
  return {
    key: `alarm ${camera.name}`,
    tone: isCalm ? "seen" : "alarm",
    symbol: hazard,
    title: `${hazard.toUpperCase()}: ${camera.name}`,
    detail: sentences(
      incident && `Since ${when(incidents[0].time)}.`,
      incident?.worsened && `It got worse at ${when(incident.worsened)}.`,
      seenBy && `Acknowledged by ${seenBy}.`,
      pending && othersWaiting(pending, isWaiting ? hazard : null),
      camera.snooze && "Snoozed: the outputs are not told.",
    ),
    href: incident ? `#/incidents/${incident.id}` : `#/cameras/${camera.key}`,
    acknowledge: pending && acknowledging(pending),
  };
}

function endedAlarms(state) {
  const alarming = state.cameras.filter(isAlarming).map((camera) => camera.name);
  return state.pending.filter(({ newest }) => !alarming.includes(newest.camera)).map(endedAlarm);
}

function endedAlarm(pending) {
  const { id, camera, hazard, time } = pending.newest;
  return {
    key: `alarm ${camera}`,
    tone: "seen",
    symbol: hazard,
    title: `${capital(hazard)} alarm, now over: ${camera}`,
    detail: sentences(`At ${when(time)}.`, othersWaiting(pending, hazard)),
    href: `#/incidents/${id}`,
    acknowledge: acknowledging(pending),
  };
}

function blindCameras(state) {
  const cameras = state.cameras.filter((camera) => !camera.sees);
  const banner = { key: "blind", tone: "warning", symbol: "blind" };
  if (cameras.length > 1) {
    const title = `${cameras.length} cameras are blind`;
    const detail = cameras.map((camera) => camera.name).join(", ");
    return [{ ...banner, title, detail, href: "#/cameras" }];
  }
  return cameras.map(({ name, fault, key }) => ({
    ...banner,
    title: `Blind: ${name}`,
    detail: sentence(fault ?? "no usable picture yet"),
    href: `#/cameras/${key}`,
  }));
}

function faults(state) {
  const parts = Object.keys(state.faults);
  const banner = { key: "faults", tone: "warning", symbol: "warning", href: "#/control" };
  if (parts.length > 1) {
    return [{ ...banner, title: plural(parts.length, "fault"), detail: parts.join(", ") }];
  }
  return parts.map((part) => ({
    ...banner,
    title: `Fault: ${part}`,
    detail: sentence(state.faults[part]),
  }));
}

function snoozes(state) {
  return state.cameras
    .filter((camera) => camera.snooze)
    .map(({ name, key, snooze }) => ({
      key: `snooze ${name}`,
      tone: "snoozed",
      symbol: "snooze",
      title: `Snoozed: ${name}`,
      detail: `Until ${when(snooze.until, "short")}, by ${snooze.by}.`,
      resume: key,
    }));
}
