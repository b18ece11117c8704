// Adding, trying, changing and removing a camera.

import { call } from "../api.js";
import { h } from "../dom.js";
import { cameraOf, untilState } from "../feed.js";
import { cameraName, loading, once } from "../parts/loading.js";
import { picture } from "../parts/picture.js";
import {
  button,
  card,
  failure,
  field,
  form,
  heading,
  isConfirmed,
  toast,
} from "../parts/widgets.js";

const SHARE = { min: 0, max: 1, step: "any", placeholder: "Automatic" };
const NUMBERS = {
  threshold: [
    "Threshold for flames",
    SHARE,
    "Higher gives fewer false alarms, and misses more fires.",
  ],
  "smoke-threshold": ["Threshold for smoke", SHARE, "Automatic is the model's own."],
  "alarm-frames": ["Frames needed for an alarm", { min: 1 }],
  "window-frames": ["Among the last", { min: 1 }],
  rate: ["Frames scored a second", { min: 0, max: 30, step: "any" }],
};
const SWITCHES = {
  smoke: "Look for smoke too",
  "dark-is-fault": "Unexplained darkness is a fault",
  "fixed-view": "A changed view is a fault",
};

export function cameraSettingsPage({ key, signal }) {
  const name = key && cameraName(key);
  const content = h("div");
  const title = key ? `Settings: ${name}` : "Add a camera";
  const status = loading(
    signal,
    once,
    () => call("GET cameras"),
    (site) => {
      const why = whyFixed(site, name);
      content.replaceChildren(why ? failure(why) : editor(site, name, key));
    },
  );
  return [heading(title, { back: key ? `#/cameras/${key}` : "#/control" }), status, content];
}

/** Why the console cannot change this camera, or without a name, add one. */
export function whyFixed({ trouble, cameras }, name) {
  if (trouble || !name) return trouble;
  if (!Object.hasOwn(cameras, name)) return "The watch has no such camera.";
  if (cameras[name].editable) return null;
  return `${name} is not in the site's file, so it cannot be changed here.`;
}

function editor({ file, cameras, defaults }, name, key) {
  const known = name && cameras[name];
  const before = known ? known.settings : defaults;
  const verbatim = {
    autocapitalize: "none",
    autocomplete: "off",
    spellcheck: "false",
    required: !known,
  };
  const newName = h("input", { ...verbatim, maxlength: 48 });
  const source = h("input", {
    ...verbatim,
    inputmode: "url",
    placeholder: known ? known.source : "rtsp://user:password@192.168.1.20/stream",
  });
  const inputs = {};
  const numbers = Object.entries(NUMBERS).map(([setting, [label, limits, hint]]) => {
    inputs[setting] = h("input", { type: "number", value: before[setting], ...limits });
    return field(label, inputs[setting], hint);
  });
  const switches = Object.entries(SWITCHES).map(([setting, label]) => {
    inputs[setting] = h("input", { type: "checkbox", checked: before[setting] });
    return h("label.switch", inputs[setting], label);
  });

  async function save() {
    const changes = source.value.trim() ? { source: source.value } : {};
    for (const [setting, input] of Object.entries(inputs)) {
      const value = valueOf(input);
      if (value !== before[setting]) changes[setting] = value;
    }
    const saved = known
      ? call(`PATCH cameras/${key}`, changes)
      : call("POST cameras", { name: newName.value, ...changes });
    const savedKey = (await saved).key;
    await untilState((state) => cameraOf(state, savedKey));
    location.hash = `#/cameras/${savedKey}`;
    toast(`Saved in ${file}.`);
  }

  async function remove() {
    const consequence = "Nothing will look for fire there. Its incidents are kept.";
    if (!(await isConfirmed(`Remove ${name}?`, consequence, "Remove"))) return;
    await call(`DELETE cameras/${key}`);
    location.hash = "#/cameras";
    toast(`Removed ${name} from ${file}.`);
  }

  const hint = known
    ? "Leave it empty to keep the address, which is never shown in full."
    : "rtsp://, rtsps://, rtmp://, http://, https:// or /dev/video0.";
  const fields = [
    !known && field("Name", newName),
    field("Address", source, hint),
    trial(source, key),
    h("div.fields", numbers),
    switches,
  ];
  const removal = known && button("Remove the camera", remove, { tone: "danger" });
  return h(
    "div.narrow",
    card(null, form(fields, known ? "Save" : "Add the camera", save, removal)),
  );
}

/** An empty field stands for the default. */
function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  return input.value ? input.valueAsNumber : null;
}

function trial(source, camera) {
  const outcome = h("div", { "aria-live": "polite" });
  async function attempt() {
    if (!source.value.trim()) return outcome.replaceChildren(failure("Type an address to try."));
    outcome.replaceChildren(h("p.muted", "Waiting for a picture, for up to 15 seconds…"));
    try {
      const jpeg = await call("POST trial", { source: source.value, camera });
      const seen = picture("What this address shows");
      seen.image.addEventListener("load", () => URL.revokeObjectURL(seen.image.src));
      seen.image.src = URL.createObjectURL(jpeg);
      outcome.replaceChildren(seen);
    } catch (error) {
      outcome.replaceChildren(failure(error.message));
    }
  }
  return [h("div.row", button("Try the address", attempt, { symbol: "camera" })), outcome];
}
