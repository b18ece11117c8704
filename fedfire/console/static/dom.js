// Builds elements. Text is only ever added as text, never parsed as markup.

export const h = (tag, ...rest) => filled(document.createElement(tag.split(".")[0]), tag, ...rest);
export const svg = (tag, ...rest) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag.split(".")[0]), tag, ...rest);

/** `tag` is like "div.card.wide". Attributes may come first; those named on… are listeners. */
function filled(element, tag, ...children) {
  element.classList.add(...tag.split(".").slice(1));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter(Boolean);
const FOCUSABLE = "a, button, input, select";
const drawn = new WeakMap();

/** Rebuilds a container only if its data has changed, and keeps the keyboard's place in it. */
export function redraw(container, data, build) {
  const signature = JSON.stringify([data]);
  if (drawn.get(container) === signature) return;
  drawn.set(container, signature);
  const focused = container.contains(document.activeElement) && document.activeElement;
  container.replaceChildren(...present(build(data)));
  if (!focused || focused.isConnected) return;
  // Never another button, which a second press of Enter would set off.
  const key = focused.dataset.key;
  const twin = key && [...container.querySelectorAll(FOCUSABLE)].find((e) => e.dataset.key === key);
  container.tabIndex = -1;
  (twin || container).focus({ preventScroll: true });
}

/** Gives a function that shows a list of items. `create` gives an element with an `update`. */
export function keyedList(container, keyOf, create) {
  let known = new Map();
  return (items) => {
    const before = known;
    known = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? create(item)]));
    for (const [key, element] of before) if (!known.has(key)) element.remove();
    [...known.values()].forEach((element, place) => {
      if (container.children[place] !== element) {
        container.insertBefore(element, container.children[place] ?? null);
      }
      element.update(items[place]);
    });
  };
}

export function place(element, x, y) {
  Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return element;
}

export const clamp = (value, least = 0, most = 1) => Math.min(most, Math.max(least, value));
