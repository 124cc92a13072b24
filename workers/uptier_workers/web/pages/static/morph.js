// Make a part of the page like a fresh copy of it, by changing only what differs.
// What the viewer has opened, scrolled to, selected or typed therefore stays.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.matches("form, [data-keep]") && !old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

/** Forms are never changed, so one stands only for another that goes to the same place. */
function kindOf(node) {
  return `${node.nodeName} ${node.getAttribute?.("id")} ${node.getAttribute?.("action")}`;
}

function morphChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, kindOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kindOf(child))?.shift(), child]);
  for (const gone of [...spare.values()].flat()) gone.remove();
  // Moving an element would cost it its focus and its scroll, so the text around it is moved instead.
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept?.nodeType === Node.ELEMENT_NODE) {
      while (next !== kept && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) morph(kept, child);
  }
}
