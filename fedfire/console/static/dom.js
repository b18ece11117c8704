// Builds elements. Text is only ever added as text, never parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const FOCUSABLE = "a, button, input, select";

/** For each container, the data from which it was last built. */
const drawn = new WeakMap();

const elementName = (tag) => tag.split(".")[0];
const present = (children) => [children].flat(Infinity).filter(Boolean);

export function h(tag, ...content) {
  return filled(document.createElement(elementName(tag)), tag, ...content);
}

export function svg(tag, ...content) {
  return filled(document.createElementNS(SVG, elementName(tag)), tag, ...content);
}

/** `tag` is like "div.card.wide". Attributes may come first; those named on… are listeners. */
function filled(element, tag, ...children) {
  element.classList.add(...tag.split(".").slice(1));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...present(children));
  return element;
}

/** Rebuilds a container only if its data has changed, and keeps the keyboard's place in it. */
export function redraw(container, data, build) {
  const signature = JSON.stringify([data]);
  if (drawn.get(container) === signature) return;
  drawn.set(container, signature);

  const focused = document.activeElement;
  const hadFocus = container.contains(focused);
  container.replaceChildren(...present(build(data)));
  if (hadFocus && !focused.isConnected) focusTwin(container, focused.dataset.key);
}

/** Never another button, which the next Enter would set off. */
function focusTwin(container, key) {
  const controls = [...container.querySelectorAll(FOCUSABLE)];
  const twin = key && controls.find((control) => control.dataset.key === key);
  container.tabIndex = -1;
  (twin || container).focus({ preventScroll: true });
}

/** Gives a function that shows a list of items. `create` gives an element with an `update`. */
export function keyedList(container, keyOf, create) {
  let known = new Map();
  return (items) => {
    const before = known;
    known = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? create(item)]));
    for (const [key, element] of before) {
      if (!known.has(key)) element.remove();
    }
    [...known.values()].forEach((element, index) => {
      if (container.children[index] !== element) {
        container.insertBefore(element, container.children[index] ?? null);
      }
      element.update(items[index]);
    });
  };
}

export function place(element, x, y) {
  Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return element;
}

export const clamp = (value, min = 0, max = 1) => Math.min(max, Math.max(min, value));
