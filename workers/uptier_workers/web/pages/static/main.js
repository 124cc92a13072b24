// What buttons and links do, by their data attributes. Pages hold no script of their own.

import { keepFiles, send } from "./forms.js";
import { choose, onKey, showQuote } from "./grid.js";
import { follow, refresh } from "./live.js";
import { localise, zone } from "./times.js";

function remember(name, value) {
  document.cookie = `${name}=${value}; path=/; max-age=${value ? 31536000 : 0}; samesite=lax`;
}

/** Coming back to the system's own theme means following the system again. */
function toggleTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (dataset.theme === system) delete dataset.theme;
  remember("theme", dataset.theme ?? "");
}

function openDialog({ dataset }) {
  const dialog = document.getElementById(dataset.open);
  if ("step" in dataset) dialog.querySelector("[name=step]").value = dataset.step;
  dialog.showModal();
}

async function showWhole(link) {
  const response = await fetch(link.href);
  if (!response.ok || response.redirected) return location.assign(link.href);
  link.parentElement.dataset.keep = "";
  link.parentElement.querySelector("pre").textContent = await response.text();
  link.remove();
}

const CLICKS = {
  "[data-theme-toggle]": toggleTheme,
  "[data-open]": openDialog,
  "[data-close]": (button) => button.closest("dialog").close(),
  "[data-whole]": showWhole,
  "[data-visit]": choose,
};

document.addEventListener("click", (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  for (const [selector, act] of Object.entries(CLICKS)) {
    const target = event.target.closest(selector);
    if (!target) continue;
    event.preventDefault();
    act(target);
  }
});

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post" || "native" in event.target.dataset) return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("keydown", onKey);
document.addEventListener("change", ({ target }) => target.dataset.upload && keepFiles(target));

// A page that comes back from the history would have a form that was already sent.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

remember("zone", zone);
if ((document.querySelector("main").dataset.zone ?? zone) !== zone) refresh();
localise(document);
showQuote();
follow();
