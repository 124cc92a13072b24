// Keep the page up to date: on each event of `data-events`, or every `data-poll` seconds.

import { morph } from "./morph.js";
import { localise } from "./times.js";

const main = document.querySelector("main");
const offline = document.getElementById("offline");
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const FALLBACK_SECONDS = 10; // beside a stream, which a proxy may hold back
const SETTLE_MILLISECONDS = 700;

let [latest, lastEventId] = [0, 0];
let stream, timer, isStale, isRefreshing;
let shiftedAt = -Infinity;

/** Whether a call that waits has only just taken its place, so that a click was meant for another. */
export const hasJustShifted = () => performance.now() - shiftedAt < SETTLE_MILLISECONDS;

const waitingCalls = () => [...main.querySelectorAll(".asking")].map((card) => card.id);

async function load(address) {
  const turn = ++latest;
  const response = await fetch(address);
  const html = await response.text();
  if (turn !== latest) return;
  if (response.redirected) return location.reload(); // signed out
  if (response.status >= 500 || response.status === 429) throw new Error(response.statusText);
  const [page, before] = [new DOMParser().parseFromString(html, "text/html"), waitingCalls()];
  page.querySelector("noscript")?.remove();
  localise(page);
  for (const id of ["nav", "main"]) morph(document.getElementById(id), page.getElementById(id));
  if (waitingCalls().some((id, place) => before[place] && before[place] !== id)) shiftedAt = performance.now();
}

export async function refresh(address = main.dataset.source ?? location.href) {
  offline.hidden = await load(address).then(() => true, () => false);
  follow();
}

export function visit(address) {
  history.replaceState(null, "", address);
  return refresh(address);
}

/** However many events come, a page that is dear to draw is asked for only a fifth of the time. */
async function refreshSoon() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    const began = performance.now();
    await refresh();
    await pause(Math.min(Math.max(4 * (performance.now() - began), 200), 1000 * FALLBACK_SECONDS));
  }
  isRefreshing = false;
}

function onEvent(event) {
  ({ lastEventId } = event);
  refreshSoon();
}

/** A hidden tab gives up its stream, as a browser has only six connections to a host. */
export function follow() {
  const { events, poll } = document.hidden ? {} : main.dataset;
  clearTimeout(timer);
  if (events || poll || !offline.hidden) timer = setTimeout(refreshSoon, 1000 * (poll ?? FALLBACK_SECONDS));
  if (events && (!stream || stream.readyState === EventSource.CLOSED)) {
    stream = new EventSource(`${events}?after=${lastEventId}`);
    for (const type of ["status", "call", "reply", "result"]) stream.addEventListener(type, onEvent);
  } else if (!events) {
    stream?.close();
    stream = null;
  }
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && (main.dataset.events || main.dataset.poll)) refreshSoon();
  else follow();
});
