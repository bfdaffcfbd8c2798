// Helpers that create and update DOM elements, and format numbers and times.

/** Creates an element. All content is built this way, so a string among the children is always text, never markup. */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat(2).filter(Boolean));
  return made;
}

/**
 * Updates the content of `parent` to match `children`. Existing DOM nodes are reused where possible, so that focus,
 * selected text and unfolded rows survive the update. A child with an id reuses the node with that id, even if it has
 * moved.
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  morph(parent, children.flat(2).filter(Boolean));
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function morph(parent, wanted) {
  const spare = new Set(parent.childNodes);
  const pairs = wanted.map((next) => {
    const old = [...spare].find((it) => it.nodeName === next.nodeName && it.id === next.id);
    spare.delete(old);
    return [old, next];
  });
  for (const unwanted of spare) unwanted.remove();
  for (const [place, [old, next]] of pairs.entries()) {
    if (old) assimilate(old, next);
    if (parent.childNodes[place] !== (old ?? next)) parent.insertBefore(old ?? next, parent.childNodes[place] ?? null);
  }
}

function assimilate(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    // The Content-Security-Policy forbids setting the `style` attribute, but allows setting the property.
    if (name === "style") old.style.cssText = next.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morph(old, [...next.childNodes]);
}

export const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Formats a duration in Go's style, such as `3m10s`. */
export function duration(milliseconds) {
  const all = Math.max(0, Math.floor(milliseconds / 1000));
  const [hours, minutes, seconds] = [Math.floor(all / 3600), Math.floor(all / 60) % 60, all % 60];
  return hours ? `${hours}h${minutes}m` : minutes ? `${minutes}m${seconds}s` : `${seconds}s`;
}

function brief(milliseconds) {
  if (milliseconds < 1000) return `${Math.max(0, Math.round(milliseconds))}ms`;
  return milliseconds < 10_000 ? `${(milliseconds / 1000).toFixed(1)}s` : duration(milliseconds);
}

const clock = (time, length = 8) => new Date(time).toISOString().slice(11, 11 + length);
const dateAndClock = (time) => `${new Date(time).toISOString().slice(0, 10)} ${clock(time)}`;

