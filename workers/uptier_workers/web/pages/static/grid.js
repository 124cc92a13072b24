// Choosing a cell of a review, by mouse or by keyboard.

import { visit } from "./live.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const chosenCell = () => document.querySelector(".grid [aria-current]");

export function showQuote() {
  const [source, mark] = [document.querySelector(".source"), document.querySelector(".source mark")];
  source?.scrollTo(0, mark ? mark.offsetTop - source.clientHeight / 3 : 0);
  chosenCell()?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** Choosing a cell again goes into its panel, and closing the panel comes back. */
export async function choose(link) {
  if (link === chosenCell()) return document.querySelector(".panel").focus();
  (link.closest(".grid") ? link : chosenCell()).focus();
  await visit(link.href);
  showQuote();
}

export function onKey(event) {
  const { key, target } = event;
  if (key === "Escape" && !target.closest("dialog, .checks details form")) {
    document.querySelector("[data-escape]")?.click();
  }
  const cell = target.closest(".grid td");
  if (!cell || !(key in MOVES) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const row = cell.closest("table").rows[cell.parentElement.rowIndex + MOVES[key][0]];
  const link = row?.cells[cell.cellIndex + MOVES[key][1]]?.querySelector("a");
  link?.focus();
  if (link && chosenCell() && link !== chosenCell()) choose(link);
}
