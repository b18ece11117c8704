// Keeps a part of a page up to date with something that it fetches.

import { h, redraw } from "../dom.js";
import { cameraOf, feed, follow } from "../feed.js";
import { empty, failure } from "./widgets.js";

const RETRY_SECONDS = 3;

export const every = (seconds) => (state) => Math.floor(state.time / seconds);
export const once = () => "once";
export const onHistory = (state) => state.history_version;

/**
 * Fetches again whenever `trigger` gives a new value for the state, and hands the answer to `show`.
 * Gives an element that says if that is under way or has failed, with a `refresh`.
 */
export function loading(signal, trigger, fetchData, show) {
  const status = h("div", h("p.empty", "Loading…"));
  let loaded,
    isLoading = false,
    retryAt = 0;
  async function look(state) {
    const wanted = trigger(state);
    if (isLoading || wanted === loaded || feed.isLost || document.hidden || Date.now() < retryAt)
      return;
    [isLoading, loaded] = [true, wanted];
    let data,
      trouble = null;
    try {
      data = await fetchData();
    } catch (error) {
      trouble = error.message;
      if (!(error.status < 429)) [loaded, retryAt] = [undefined, Date.now() + 1000 * RETRY_SECONDS];
    }
    isLoading = false;
    if (signal.aborted) return;
    redraw(status, trouble, () => trouble && failure(trouble));
    if (!trouble) show(data);
  }
  follow(signal, look);
  status.refresh = () => {
    loaded = undefined;
    return look(feed.state);
  };
  return status;
}

/** The same, for content that is simply built anew from each answer. */
export function loaded(signal, trigger, fetchData, build) {
  const content = h("div.stack");
  const status = loading(signal, trigger, fetchData, (data) => redraw(content, data, build));
  return Object.assign(h("div", status, content), { refresh: status.refresh });
}

/** Content that needs its camera, which may have just been added or removed. */
export function withCamera(signal, key, build) {
  const content = h("div.stack");
  let life;
  signal.addEventListener("abort", () => life?.abort());
  follow(signal, (state) => {
    const camera = cameraOf(state, key);
    redraw(content, Boolean(camera), () => {
      life?.abort();
      life = new AbortController();
      const lasts = life.signal;
      const onCamera = (listener) =>
        follow(lasts, (own) => lasts.aborted || listener(cameraOf(own, key), own));
      return camera
        ? build(camera, onCamera, lasts)
        : empty("blind", "The watch has no such camera.");
    });
  });
  return content;
}

export const cameraName = (key) => cameraOf(feed.state, key)?.name ?? key;
