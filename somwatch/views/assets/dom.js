// Elements are built from text nodes and attributes, never from markup, so users' text stays text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter(isShown));
  return element;
}

const isShown = (value) => value != null && value !== false;

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Give `parent` these children, reusing its nodes so that focus and typed text survive. */
export function update(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, html("div", {}, ...children));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

const keyOf = (node, index) => `${node.nodeName} ${node.dataset?.key ?? `#${index}`}`;

function patchChildren(parent, wanted) {
  const old = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = [...wanted.childNodes].map((node, index) => {
    const key = keyOf(node, index);
    const reused = old.get(key);
    old.delete(key);
    return reused ? patch(reused, node) : node;
  });
  old.forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index]);
  });
}

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = wanted.onclick;
  node.onsubmit = wanted.onsubmit;
  patchChildren(node, wanted);
  return node;
}
