"use strict";
// Zoom, search and a line of figures. Names are only ever read and written as text.
const SVG = "http://www.w3.org/2000/svg";
const root = document.documentElement;
const canvas = document.getElementById("frames");

function add(parent, name, attributes, text = "", namespace = SVG) {
  const element = parent.appendChild(document.createElementNS(namespace, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

// Each frame is followed by its callees, which end before the frame numbered `end`.
const frames = [];
const byElement = new Map();
const open = [];
for (const element of canvas.children) {
  const [name, figures] = element.firstChild.textContent.split("\n");
  const [x, y, width] = ["x", "y", "width"].map((key) => parseFloat(element.getAttribute(key)));
  while (open.length && open.at(-1).y >= y) open.pop().end = frames.length;
  const frame = { element, name, figures, x, y, width, number: frames.length, end: Infinity };
  open.push(frame);
  frames.push(frame);
  byElement.set(element, frame);
}

const HINT = "Click a frame to zoom, and hover for its figures. Escape shows all again.";
const details = add(root, "text", { id: "details", x: "0.5%", y: 103 }, HINT);
const box = add(root, "foreignObject", { x: "0.5%", y: 68, width: 230, height: 22 });
const field = { id: "search", placeholder: "Search (/)", "aria-label": "Search", style: "width:220px;height:15px;font-size:12px;display:block" };
const search = add(box, "input", field, "", "http://www.w3.org/1999/xhtml");
const matched = add(root, "text", { id: "matched", class: "plain", x: "0.5%", dx: 240, y: 83 });
const reset = add(root, "text", { id: "reset", class: "plain", x: "99.5%", y: 83, "text-anchor": "end" });
let zoomed = frames[0];

// Template arguments go first, and then the middle.
function shortened(name, most) {
  for (let before; name.length > most && name !== before; ) [before, name] = [name, name.replace(/(?<=[\w:])<[^<>]+>/g, "\0")];
  name = name.replaceAll("\0", "<…>");
  return name.length <= most ? name : `${name.slice(0, (most - 1) >> 1)}…${name.slice(-(most >> 1))}`;
}

function zoom(target) {
  zoomed = target;
  const across = canvas.width.baseVal.value;
  for (const frame of frames) {
    const { element } = frame;
    const isAbove = frame.number < target.number && target.number < frame.end;
    const isShown = isAbove || (target.number <= frame.number && frame.number < target.end);
    element.style.display = isShown ? "" : "none";
    if (!isShown) continue;
    const width = isAbove ? 100 : (100 * frame.width) / target.width;
    element.setAttribute("x", `${isAbove ? 0 : (100 * (frame.x - target.x)) / target.width}%`);
    element.setAttribute("width", `${width}%`);
    element.classList.toggle("above", isAbove);
    const characters = Math.floor(((across * width) / 100 - 5) / 7.3);
    const label = characters < 4 && frame.name.length > characters ? "" : shortened(frame.name, characters);
    const text = element.children[2] ?? (label && add(element, "text", { x: 3, y: 12 }));
    if (text) text.textContent = label;
  }
  reset.textContent = target === frames[0] ? "" : "Reset zoom";
}

// A stack that holds several matches counts once.
function find() {
  const words = search.value.trim().toLowerCase();
  let [share, countedUpTo] = [0, 0];
  for (const frame of frames) {
    const isMatch = words !== "" && frame.number > 0 && frame.name.toLowerCase().includes(words);
    frame.element.classList.toggle("match", isMatch);
    if (isMatch && frame.number >= countedUpTo) [share, countedUpTo] = [share + frame.width, frame.end];
  }
  matched.textContent = words && `Matched: ${share.toFixed(1)}%`;
}

if (frames.length) {
  const frameOf = (event) => byElement.get(event.target.parentNode);
  canvas.addEventListener("click", (event) => frameOf(event) && zoom(frameOf(event)));
  root.addEventListener("mouseover", (event) => {
    const frame = frameOf(event);
    details.textContent = frame ? `${frame.figures}: ${frame.name}` : HINT;
  });
  reset.addEventListener("click", () => zoom(frames[0]));
  search.addEventListener("input", find);
  window.addEventListener("resize", () => zoom(zoomed));
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search.value = "";
      find();
      zoom(frames[0]);
    } else if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  zoom(frames[0]);
}
