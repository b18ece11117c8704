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
  let loadedFor; // The trigger's value at the last fetch.
  let isLoading = false;
  let retryAt = 0;

  async function look(state) {
    const wanted = trigger(state);
    const mustWait = isLoading || feed.isLost || document.hidden || Date.now() < retryAt;
    if (mustWait || wanted === loadedFor) return;

    isLoading = true;
    loadedFor = wanted;
    let data;
    let problem = null;
    try {
      data = await fetchData();
    } catch (error) {
      problem = error.message;
      if (mayPass(error)) {
        loadedFor = undefined;
        retryAt = Date.now() + 1000 * RETRY_SECONDS;
      }
    }
    isLoading = false;

    if (signal.aborted) return;
    redraw(status, problem, () => problem && failure(problem));
    if (!problem) show(data);
  }

  follow(signal, look);
  status.refresh = () => {
    loadedFor = undefined;
    return look(feed.state);
  };
  return status;
}

/** No answer, too many requests, or a fault of the watch; but not a refusal. */
const mayPass = (error) => error.status === undefined || error.status >= 429;

/** The same, for content that is simply built anew from each answer. */
export function loaded(signal, trigger, fetchData, build) {
  const content = h("div.stack");
  const status = loading(signal, trigger, fetchData, (data) => redraw(content, data, build));
  return Object.assign(h("div", status, content), { refresh: status.refresh });
}

/**
 * Content that needs its camera, which may have just been added or removed. `build` gets the
 * camera, a function with which to follow it, and a signal that aborts when it is gone.
 */
export function withCamera(signal, key, build) {
  const content = h("div.stack");
  let lifetime;
  signal.addEventListener("abort", () => lifetime?.abort());

  function rebuild(camera) {
    lifetime?.abort();
    if (!camera) return empty("blind", "The watch has no such camera.");
    lifetime = new AbortController();
    const cameraSignal = lifetime.signal;
    const followCamera = (listener) =>
      follow(cameraSignal, (state) => {
        if (!cameraSignal.aborted) listener(cameraOf(state, key));
      });
    return build(camera, followCamera, cameraSignal);
  }

  follow(signal, (state) => {
    const camera = cameraOf(state, key);
    redraw(content, Boolean(camera), () => rebuild(camera));
  });
  return content;
}

export const cameraName = (key) => cameraOf(feed.state, key)?.name ?? key;
