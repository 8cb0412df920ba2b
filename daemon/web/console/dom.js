// Builds elements from text, never from markup, and updates a page in place.

/** @typedef {(event: Event, element: HTMLElement) => void} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler | Record<string, string>>} Attributes */

/** Characters that show as nothing, or that reorder their neighbours. */
const UNSEEN = /((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/gu;

/** @type {WeakMap<Element, Record<string, Handler>>} */
const handlers = new WeakMap();

for (const type of ["click", "change", "submit"]) {
  document.addEventListener(type, (event) => {
    for (const element of event.composedPath()) {
      if (element instanceof HTMLElement) handlers.get(element)?.[type]?.(event, element);
    }
  });
}

/** @param {string} character */
const codePoint = (character) => `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** @param {string} text */
export const hasUnseen = (text) => text.search(UNSEEN) >= 0;

/** For places that take no elements. @param {string} text */
export const plain = (text) => text.replace(UNSEEN, (character) => `<${codePoint(character)}>`);

/** @param {Element} parent @param {Child} child */
export function append(parent, child) {
  if (Array.isArray(child)) child.forEach((item) => append(parent, item));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) {
    const text = String(child);
    const parts = text.split(UNSEEN);
    if (parent instanceof SVGElement || parts.length > 200) return parent.append(plain(text));
    parts.forEach((part, i) => parent.append(i % 2 ? h("span.unseen", {}, codePoint(part)) : part));
  }
}

/** @template {HTMLElement | SVGElement} T @param {T} element @param {Attributes} attributes @param {Child} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (typeof value === "function") handlers.set(element, { ...handlers.get(element), [name.slice(2)]: value });
    else if (typeof value === "object") Object.assign(element.style, value);
    else if (name === "class") element.classList.add(...String(value).split(" ").filter(Boolean));
    else element.setAttribute(name, value === true ? "" : name === "value" ? String(value) : plain(String(value)));
  }
  append(element, children);
  return element;
}

/** @param {string} selector As in "div.card.wide". @param {Attributes} attributes @param {Child[]} children */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return fill(element, attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {Node} node */
const identity = (node) => (node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : "#text");

/** @param {Node} old @param {Node} fresh */
function morph(old, fresh) {
  if (!(old instanceof HTMLElement || old instanceof SVGElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const model = /** @type {HTMLElement} */ (fresh);
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  handlers.set(old, handlers.get(model) ?? {});
  morphChildren(old, model);
}

/** @param {Element} parent @param {Element} model */
function morphChildren(parent, model) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const key = identity(node);
    if (!spare.get(key)?.push(node)) spare.set(key, [node]);
  }
  const wanted = [...model.childNodes].map((fresh) => {
    const old = spare.get(identity(fresh))?.pop();
    if (old) morph(old, fresh);
    return old ?? fresh;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());

  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Makes the children of `parent` look like `content`. Elements stay where they can, and with them focus, scrolling and
 * selection. One with `data-key` only ever stands for that key, so a focused button never comes to mean another
 * incident. One with `data-keep` is left as it is.
 * @param {Element} parent @param {Child} content
 */
export function update(parent, content) {
  const focused = document.activeElement;
  morphChildren(parent, h("div", {}, content));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}
