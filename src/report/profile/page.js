// Draws the profile that page.cc writes. Names are only ever set as text, never as markup.
"use strict";

const ROW_HEIGHT = 20;
const NARROWEST = 0.001; // Of the graph's width.
const MOST_ROWS = 300;

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("profile").textContent);

// What a box can stand for: the functions, the root, and one for each name of a process.
const frames = [...profile.functions];
const ALL = frames.push({ name: "all", image: "", kind: "process" }) - 1;
const processFrames = new Map();
for (const { name } of profile.processes) {
  if (!processFrames.has(name)) processFrames.set(name, frames.push({ name, image: "", kind: "process" }) - 1);
}

const view = { stacks: [], root: null, zoom: null, rows: [], sort: "self", found: null };
const measure = () => profile.measures[byId("measure").value];

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

const percent = (weight) => (100 * weight / (view.root.weight || 1)).toFixed(2);
const amount = (cost) => (measure().offCpu ? `${(cost.weight / 1e6).toFixed(3)} ms` : `${cost.samples}`);
const shownName = (frame) => (frame.name.length > 100 && frame.brief || frame.name) + (frame.inlined ? " (inlined)" : "");

function charge(cost, stack) {
  cost.samples += stack.samples;
  cost.weight += stack.weight;
}

// Each path has its innermost frame first, and its process last.
function stacksOf({ stacks }) {
  const all = [];
  for (let at = 0; at < stacks.length; at += 4) {
    const process = profile.processes[stacks[at]];
    const path = [];
    for (let node = stacks[at + 1]; node >= 0; node = profile.nodes[2 * node]) path.push(profile.nodes[2 * node + 1]);
    path.push(processFrames.get(process.name));
    all.push({ process, path, samples: stacks[at + 2], weight: stacks[at + 3] });
  }
  return all;
}
for (const each of profile.measures) each.stacks = stacksOf(each);

const newBox = (parent, frame) =>
  ({ parent, frame, depth: parent ? parent.depth + 1 : 0, stacks: [], samples: 0, weight: 0 });

// Made when first drawn, since most boxes of a large profile are too narrow ever to be.
function childrenOf(box) {
  if (box.children) return box.children;
  const inverted = byId("inverted").checked;
  const children = new Map();
  for (const stack of box.stacks) {
    if (box.depth >= stack.path.length) continue;
    const frame = stack.path[inverted ? box.depth : stack.path.length - 1 - box.depth];
    if (!children.has(frame)) children.set(frame, newBox(box, frame));
    children.get(frame).stacks.push(stack);
    charge(children.get(frame), stack);
  }
  box.children = [...children.values()].sort((a, b) => b.weight - a.weight);
  return box.children;
}

function describe(box) {
  const frame = frames[box.frame];
  const unit = measure().offCpu ? "" : " samples";
  return `${percent(box.weight)}%, ${amount(box)}${unit}: ${shownName(frame)}${frame.image && ` in ${frame.image}`}`;
}

function drawBox(parent, box, left, width, isOuter) {
  const frame = frames[box.frame];
  const element = add(parent, "div", width > 0.012 ? frame.brief ?? frame.name : "", `frame ${frame.kind}`);
  element.classList.toggle("inlined", Boolean(frame.inlined));
  element.classList.toggle("outer", isOuter);
  element.classList.toggle("found", Boolean(view.found?.[box.frame]));
  element.style.left = `${100 * left}%`;
  element.style.width = `${100 * width}%`;
  element.style[byId("inverted").checked ? "top" : "bottom"] = `${box.depth * ROW_HEIGHT}px`;
  element.style.setProperty("--shade", (box.frame * 0.618) % 1);
  element.title = describe(box);
  if (width > 0.012) element.tabIndex = 0;
  element.onclick = () => zoomTo(box);
  element.onkeydown = (event) => event.key === "Enter" && zoomTo(box);
  element.onmouseenter = element.onfocus = () => (byId("detail").textContent = element.title);
}

function drawFlame() {
  const drawn = document.createDocumentFragment();
  for (let box = view.zoom.parent; box; box = box.parent) drawBox(drawn, box, 0, 1, true);
  let deepest = 0;
  for (const waiting = [[view.zoom, 0, 1]]; waiting.length > 0;) {
    let [box, left, width] = waiting.pop();
    drawBox(drawn, box, left, width, false);
    deepest = Math.max(deepest, box.depth);
    for (const child of childrenOf(box)) {
      const share = child.weight / view.zoom.weight;
      if (share >= NARROWEST) waiting.push([child, left, share]);
      left += share;
    }
  }
  byId("flame").style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  byId("flame").replaceChildren(drawn);
  byId("detail").textContent = describe(view.zoom);
  byId("reset").disabled = view.zoom === view.root;
}

function zoomTo(box) {
  view.zoom = box;
  drawFlame();
}

function addUpRows() {
  const rows = [];
  for (const stack of view.stacks) {
    for (let depth = 0; depth < stack.path.length - 1; depth++) {
      const frame = stack.path[depth];
      const row = (rows[frame] ??= { frame, self: { samples: 0, weight: 0 }, total: { samples: 0, weight: 0 } });
      if (depth === 0) charge(row.self, stack);
      if (row.last !== stack) charge(row.total, stack); // Recursion counts once.
      row.last = stack;
    }
  }
  view.rows = rows.filter(Boolean);
}

function drawTable() {
  const key = view.sort;
  const other = key === "self" ? "total" : "self";
  const rows = view.rows.filter((row) => !view.found || view.found[row.frame]);
  rows.sort((a, b) =>
    (key === "self" || key === "total"
      ? b[key].weight - a[key].weight
      : frames[a.frame][key].localeCompare(frames[b.frame][key])) || b[other].weight - a[other].weight);
  byId("rows").replaceChildren();
  for (const { frame, self, total } of rows.slice(0, MOST_ROWS)) {
    const line = add(byId("rows"), "tr");
    for (const text of [percent(self.weight), percent(total.weight), amount(self), amount(total)]) add(line, "td", text);
    add(line, "td", frames[frame].image, "image");
    add(line, "td", shownName(frames[frame])).title = frames[frame].name;
    line.onclick = () => {
      byId("search").value = `/^${frames[frame].name.replace(/[^\w: ]/g, "\\$&")}$/`;
      search();
    };
  }
  byId("more").textContent = rows.length > MOST_ROWS ? `${rows.length - MOST_ROWS} more rows: search to see them.` : "";
  for (const heading of document.querySelectorAll("th")) {
    heading.ariaSort = heading.dataset.sort !== key ? null : key === "self" || key === "total" ? "descending" : "ascending";
  }
}

// Plain text by default, since C++ names are full of brackets and stars.
function matcherFor(typed) {
  const pattern = /^\/(.+)\/$/.exec(typed);
  if (!pattern) return (name) => name.toLowerCase().includes(typed.toLowerCase());
  const expression = new RegExp(pattern[1]);
  return (name) => expression.test(name);
}

function search() {
  const typed = byId("search").value;
  view.found = null;
  byId("matched").textContent = "";
  try {
    const matches = matcherFor(typed);
    if (typed) view.found = frames.map((frame, index) => index !== ALL && matches(frame.name));
  } catch {
    byId("matched").textContent = "not a regular expression";
  }
  if (view.found) {
    const found = view.stacks.filter((stack) => stack.path.some((frame) => view.found[frame]));
    byId("matched").textContent = `${percent(found.reduce((sum, stack) => sum + stack.weight, 0))}% matched`;
  }
  drawFlame();
  drawTable();
}

// The menu has each process, and each name that several have, the busiest first.
let processTests = [];
function listProcesses() {
  const weights = new Map();
  for (const { process, weight } of measure().stacks) {
    for (const key of [process.name, process]) weights.set(key, (weights.get(key) ?? 0) + weight);
  }
  const counts = new Map();
  for (const key of weights.keys()) if (typeof key === "object") counts.set(key.name, (counts.get(key.name) ?? 0) + 1);
  const keys = [...weights.keys()].filter((key) => counts.get(key) !== 1).sort((a, b) => weights.get(b) - weights.get(a));
  const menu = byId("process");
  const chosen = menu.selectedOptions[0]?.textContent;
  menu.replaceChildren();
  add(menu, "option", "All processes");
  for (const key of keys) {
    const text = counts.has(key) ? `${key} (${counts.get(key)} processes)` : `${key.name} (${key.pid})`;
    add(menu, "option", text).selected = text === chosen;
  }
  processTests = [() => true, ...keys.map((key) => (process) => key === process || key === process.name)];
}

function show() {
  const isChosen = processTests[byId("process").selectedIndex];
  view.stacks = measure().stacks.filter((stack) => isChosen(stack.process));
  view.zoom = view.root = newBox(null, ALL);
  view.root.stacks = view.stacks;
  for (const stack of view.stacks) charge(view.root, stack);
  byId("summary").textContent = `${profile.board}. ${measure().summary}.`;
  addUpRows();
  search();
}

byId("command").textContent = document.title = profile.command || document.title;
for (const { message, notes } of profile.warnings) {
  const warning = add(byId("warnings"), "details");
  add(warning, "summary", message);
  for (const note of notes) add(warning, "p", note);
}
profile.measures.forEach((each, index) => {
  add(byId("measure"), "option", each.offCpu ? "Off the CPU" : "On a CPU").value = index;
});
byId("measure").hidden = profile.measures.length < 2;
byId("measure").onchange = () => {
  listProcesses();
  show();
};
byId("process").onchange = byId("inverted").onchange = show;
byId("search").oninput = search;
byId("reset").onclick = () => zoomTo(view.root);
document.onkeydown = (event) => event.key === "Escape" && zoomTo(view.root);
for (const heading of document.querySelectorAll("th")) {
  heading.onclick = () => {
    view.sort = heading.dataset.sort;
    drawTable();
  };
}
listProcesses();
show();
