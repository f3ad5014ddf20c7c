"use strict";
// A scale of time, the stack under the pointer, and zoom by dragging. Names are only ever read and written as text.
const root = document.documentElement;
const lanes = document.getElementById("lanes");
const stacks = document.getElementById("stacks").children;
const [, , UNITS, HEIGHT] = lanes.getAttribute("viewBox").split(" ").map(Number);
const TOP = Number(lanes.getAttribute("y"));

function add(parent, name, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(root.namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

add(root, "text", { class: "plain", x: "0.5%", y: 84 }, "Hover for the stack, and drag to zoom. Escape or a double click shows all again.");
const scale = add(root, "g", { id: "scale" });
const chosen = add(root, "rect", { y: TOP, height: HEIGHT, width: 0, opacity: 0.2, "pointer-events": "none" });
const tip = add(root, "g", { id: "tip", "pointer-events": "none" });
let [from, width, dragged] = [0, UNITS, null];

const left = () => lanes.x.baseVal.value;
const across = () => lanes.width.baseVal.value;
const unitAt = (x) => from + width * Math.min(1, Math.max(0, (x - left()) / across()));
const seconds = (unit) => Number(lanes.dataset.from) + (unit / UNITS) * lanes.dataset.seconds;

function zoom(start, end) {
  [from, width] = [start, Math.max(end - start, 20)];
  lanes.setAttribute("viewBox", `${from} 0 ${width} ${HEIGHT}`);
  scale.replaceChildren();
  const [first, last] = [seconds(from), seconds(from + width)];
  const power = 10 ** Math.floor(Math.log10((last - first) / 10));
  const step = power * [1, 2, 5, 10].find((factor) => (last - first) / (power * factor) <= 10);
  for (let tick = Math.ceil(first / step); tick * step <= last; tick++) {
    const x = left() + (across() * (tick * step - first)) / (last - first);
    add(scale, "text", { x: x + 3, y: TOP - 6 }, `${Number((tick * step).toPrecision(9))} s`);
    add(scale, "path", { d: `M${x} ${TOP - 16}v${HEIGHT + 16}`, stroke: "#0002", "pointer-events": "none" });
  }
}

root.addEventListener("mousemove", ({ target, pageX, pageY }) => {
  tip.replaceChildren();
  if (dragged !== null) {
    chosen.setAttribute("x", Math.min(dragged, pageX));
    return chosen.setAttribute("width", Math.abs(pageX - dragged));
  }
  if (target.dataset?.s === undefined) return;
  const [state, ...frames] = stacks[target.dataset.s].textContent.split("\n");
  const lines = [`${seconds(unitAt(pageX)).toFixed(4)} s, ${state}`, ...frames];
  const length = 6.7 * Math.max(...lines.map((line) => line.length)) + 10;
  tip.setAttribute("transform", `translate(${Math.max(0, Math.min(pageX, left() + across() - length))} ${pageY + 14})`);
  add(tip, "rect", { width: length, height: 14 * lines.length + 6, fill: "#ffe", stroke: "#888" });
  lines.forEach((line, index) => add(tip, "text", { x: 5, y: 14 * index + 14 }, line));
});
root.addEventListener("mousedown", (event) => {
  if (event.pageY < TOP - 16 || event.pageX < left()) return;
  dragged = event.pageX;
  event.preventDefault();
});
root.addEventListener("mouseup", ({ pageX }) => {
  if (dragged !== null && Math.abs(pageX - dragged) > 3) zoom(unitAt(Math.min(dragged, pageX)), unitAt(Math.max(dragged, pageX)));
  dragged = null;
  chosen.setAttribute("width", 0);
});
root.addEventListener("dblclick", () => zoom(0, UNITS));
addEventListener("keydown", ({ key }) => key === "Escape" && zoom(0, UNITS));
addEventListener("resize", () => zoom(from, from + width));
zoom(0, UNITS);
