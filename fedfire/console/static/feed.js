// Follows the watch's state. Each request is answered by the next event, or after a short wait.

import { call } from "./api.js";

const VISIBLE_WAIT_SECONDS = 0.5;
const HIDDEN_WAIT_SECONDS = 3;
const LATE_SECONDS = 3;
const RETRY_SECONDS = 1;
const CHANGE_SECONDS = 20;

const listeners = new Set();

/** `state` is the last answer. While `isLost`, it may be out of date. */
export const feed = { state: null, isLost: false, heardAt: Date.now() };

/** Calls the listener now and with each new state, until the signal aborts. */
export function follow(signal, listener) {
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
  if (feed.state) listener(feed.state);
}

export const cameraOf = (state, key) => state.cameras.find((camera) => camera.key === key);
export const pause = (seconds) => new Promise((done) => setTimeout(done, 1000 * seconds));

/** A change reaches the state a moment after it is saved. */
export async function untilState(isThere) {
  const deadline = Date.now() + 1000 * CHANGE_SECONDS;
  while (feed.state && !isThere(feed.state) && Date.now() < deadline) await pause(0.1);
}

function tell(changes) {
  Object.assign(feed, changes);
  if (!feed.state) return;
  for (const listener of [...listeners]) {
    try {
      listener(feed.state);
    } catch (error) {
      reportError(error); // One page's mistake must not keep an alarm from the banners.
    }
  }
}

/** Ends when the session does. */
export async function runFeed() {
  for (;;) {
    const wait = document.hidden ? HIDDEN_WAIT_SECONDS : VISIBLE_WAIT_SECONDS;
    const after = feed.isLost ? null : feed.state?.version;
    try {
      const state = await call("GET state", { after, wait }, wait + LATE_SECONDS);
      tell({ state, isLost: false, heardAt: Date.now() });
    } catch (error) {
      if (error.status === 401) return tell({ state: null, isLost: false });
      tell({ isLost: true });
      await pause(RETRY_SECONDS);
    }
  }
}

// A phone that wakes up still shows the page from when it fell asleep.
document.addEventListener("visibilitychange", () => {
  const silentSeconds = (Date.now() - feed.heardAt) / 1000;
  if (silentSeconds > HIDDEN_WAIT_SECONDS + LATE_SECONDS) tell({ isLost: true });
});
