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
  const show = keyedList(document.getElementById("banners"), (own) => own.key, banner);
  follow(signal, (state) => {
    const all = [lost(), alarms(state), blind(state), faults(state), over(state), snoozes(state)];
    const banners = all.flat().filter(Boolean);
    show(banners);
    document.body.classList.toggle("is-lost", feed.isLost);
    document.title = [banners[0]?.title, state.site, "fedfire"].filter(Boolean).join(" · ");
    if (banners.some((own) => own.tone === "alarm")) beep(3);
    else if (feed.isLost) beep(1);
  });
  signal.addEventListener("abort", () => show([]));
}

function banner() {
  const element = h("div");
  const content = ({ tone, symbol, title, detail, href, acknowledge, resume }) => {
    element.className = `banner ${tone}`;
    const seen = () =>
      call(`POST cameras/${acknowledge.key}/acknowledge`, { up_to: acknowledge.id });
    const actions = [
      acknowledge && button("Acknowledge", seen, { symbol: "check", tone: "strong" }),
      resume && resumeButton(resume),
      href && link(href, null, "View"),
    ];
    return [icon(symbol), h("p", h("b", title), " ", h("span", detail)), h("div.row", actions)];
  };
  return Object.assign(element, { update: (own) => redraw(element, own, content) });
}

function lost() {
  const detail = `This page shows no new alarms. It was last up to date at ${when(feed.heardAt / 1000)}.`;
  const title = "No connection to the watch";
  return feed.isLost && { key: "lost", tone: "lost", symbol: "offline", title, detail };
}

function waitingAt(state, name) {
  const own = state.pending.find(({ newest }) => newest.camera === name);
  return own && { key: own.key, id: own.newest.id };
}

/** From the cameras themselves, so that an alarm shows even if its incident cannot be stored. */
function alarms(state) {
  const standing = state.cameras.filter((camera) => camera.alarm || camera.smoke);
  const banners = standing.map((camera) => {
    const hazard = camera.alarm ? "fire" : "smoke";
    const incident = state.standing.find(
      (own) => own.camera === camera.name && own.hazard === hazard,
    );
    const acknowledge = waitingAt(state, camera.name);
    const seenBy = !acknowledge && incident?.acknowledged?.by;
    const details = [
      incident && `Since ${when(incident.time)}.`,
      seenBy && `Acknowledged by ${seenBy}.`,
      camera.snooze && "Snoozed: the outputs are not told.",
    ];
    return {
      key: `alarm ${camera.name}`,
      tone: seenBy || (camera.snooze && !acknowledge) ? "seen" : "alarm",
      symbol: hazard,
      title: `${hazard.toUpperCase()}: ${camera.name}`,
      detail: details.filter(Boolean).join(" "),
      href: incident ? `#/incidents/${incident.id}` : `#/cameras/${camera.key}`,
      acknowledge,
    };
  });
  return banners.sort((a, b) => (b.tone === "alarm") - (a.tone === "alarm"));
}

function over(state) {
  const isOn = (name) => state.cameras.some((own) => own.name === name && (own.alarm || own.smoke));
  return state.pending
    .filter(({ newest }) => !isOn(newest.camera))
    .map(({ newest, number }) => ({
      key: `alarm ${newest.camera}`,
      tone: "seen",
      symbol: newest.hazard,
      title: `${capital(newest.hazard)} alarm, now over: ${newest.camera}`,
      detail: `At ${when(newest.time)}${number > 1 ? `, and ${number - 1} earlier` : ""}.`,
      href: `#/incidents/${newest.id}`,
      acknowledge: waitingAt(state, newest.camera),
    }));
}

function blind(state) {
  const cameras = state.cameras.filter((camera) => !camera.sees);
  if (!cameras.length) return null;
  const [{ name, fault, key }, another] = cameras;
  const shown = another
    ? {
        title: `${cameras.length} cameras are blind`,
        detail: cameras.map((own) => own.name).join(", "),
      }
    : { title: `Blind: ${name}`, detail: sentence(fault ?? "no usable picture yet") };
  const href = another ? "#/cameras" : `#/cameras/${key}`;
  return { key: "blind", tone: "warning", symbol: "blind", href, ...shown };
}

function faults(state) {
  const [first, ...others] = Object.entries(state.faults);
  if (!first) return null;
  const shown = others.length
    ? { title: plural(others.length + 1, "fault"), detail: Object.keys(state.faults).join(", ") }
    : { title: `Fault: ${first[0]}`, detail: sentence(first[1]) };
  return { key: "faults", tone: "warning", symbol: "warning", href: "#/control", ...shown };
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
