// Data from the collection is inserted as text, never as HTML.
const getElement = (id) => document.getElementById(id);
const state = { page: 0, overview: null, marks: {}, panels: new Map(), selected: null, dragged: null, pendingCount: 0 };
let queue = Promise.resolve();

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const createButton = (text, onclick, overrides = {}) =>
  createElement("button", { textContent: text, onclick, ...overrides });
const getCluster = (id) => state.overview.clusters.find((entry) => entry.id === id);

async function requestJson(route, query = {}, body = null) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`${route}?${new URLSearchParams(query)}`, options ?? {}).catch(() => {
    throw new Error("Not saved: foxing has stopped. Run the command again; all earlier work is kept.");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

function showStatus(text, className = "") {
  Object.assign(getElement("status"), { textContent: text, title: text, className });
}

// Tasks run serially in click order, so that rapid clicks are not lost.
function enqueueTask(task) {
  document.body.ariaBusy = String(++state.pendingCount > 0);
  queue = queue
    .then(task)
    .catch((error) => showStatus(error.message, "error"))
    .finally(() => (document.body.ariaBusy = String(--state.pendingCount > 0)));
}

function performAction(action, values = {}) {
  const isMark = ["move", "reject", "rename"].includes(action);
  enqueueTask(async () => {
    let result;
    try {
      result = await requestJson("action", {}, { action, version: state.overview.version, ...values });
      showStatus(action === "recluster" ? `Saved: ${result.moved} changed cluster` : "Saved");
    } finally {
      state.selected = null;
      await refreshPage(!result || !isMark);
    }
  });
}

// Unless `reload` is set, images keep their positions, so that the next click hits its intended target.
async function refreshPage(reload) {
  const previous = state.overview;
  const current = (state.overview = await requestJson("overview", { page: state.page }));
  const formatIds = (overview) => String(overview.plane.map((entry) => entry.id));
  if (!reload && formatIds(previous) === formatIds(current))
    current.plane.forEach((entry, index) => (entry.position = previous.plane[index].position));
  if (reload) state.imageVersion = current.version;
  for (const [id, panel] of state.panels) {
    if (getCluster(id) && (reload || !panel.node)) await renderPanel(id, panel);
    else if (!getCluster(id)) closePanel(id);
  }
  const items = [...state.panels.values()].flatMap((panel) => [...panel.cards.keys()]);
  state.marks = await requestJson("marks", { items: items.join(" ") });
  drawPlane();
  updateControls();
}

function closePanel(id) {
  state.panels.get(id).node?.remove();
  state.panels.delete(id);
}

const getImageUrl = (items, overrides) =>
  `image?${new URLSearchParams({ items: items.join(" "), version: state.imageVersion, ...overrides })}`;
const createImage = (...items) => createElement("img", { src: getImageUrl(items), alt: "", draggable: false });

function showPreview(...items) {
  getElement("preview").src = getImageUrl(items, { in_context: true });
  getElement("file").textContent = state.marks[items[0]]?.file ?? "";
  getElement("preview").parentElement.hidden = false;
}

function makeDraggable(node, payload) {
  node.draggable = true;
  node.ondragstart = (event) => {
    state.dragged = payload;
    event.dataTransfer.setData("text/plain", "");
  };
  node.ondragend = () => (state.dragged = null);
}

function makeDropTarget(node, cluster, acceptsClusters = false) {
  node.ondragover = (event) => {
    const payload = state.dragged;
    if (!payload || !("item" in payload || (acceptsClusters && payload.cluster !== cluster))) return;
    event.preventDefault();
    node.classList.add("over");
  };
  node.ondragleave = () => node.classList.remove("over");
  node.ondrop = (event) => {
    event.preventDefault();
    node.classList.remove("over");
    if ("item" in state.dragged) performAction("move", { items: [state.dragged.item], cluster });
    else performAction("merge", { cluster: state.dragged.cluster, into: cluster });
    state.dragged = null;
  };
}

// Nodes are reused: replacing one between mousedown and mouseup would lose the click.
function drawPlane() {
  const staleNodes = new Map([...getElement("plane").children].map((node) => [Number(node.dataset.cluster), node]));
  for (const { id, prototype, position } of state.overview.plane) {
    const { label, size, hint } = getCluster(id);
    const node =
      staleNodes.get(id) ??
      getElement("plane").appendChild(createElement("button", {}, createImage(prototype), createElement("span")));
    staleNodes.delete(id);
    if (node.firstChild.getAttribute("src") !== getImageUrl([prototype]))
      node.firstChild.src = getImageUrl([prototype]);
    node.lastChild.textContent = label;
    Object.assign(node, { title: `${label}: ${size}. ${hint ?? ""}`, onclick: () => openPanel(id) });
    node.className = `${state.panels.has(id) ? "open" : ""} ${hint ? "hinted" : ""}`;
    node.dataset.cluster = id;
    node.style.gridArea = `${position[1] + 1} / ${position[0] + 1}`;
    makeDraggable(node, { cluster: id });
    makeDropTarget(node, id, true);
  }
  staleNodes.forEach((node) => node.remove());
}

function openPanel(id, confirmed = null) {
  enqueueTask(async () => {
    if (!state.panels.has(id)) state.panels.set(id, {});
    const panel = Object.assign(state.panels.get(id), { confirmed });
    if (panel.node) await renderPanel(id, panel);
    await refreshPage(false);
    panel.node?.scrollIntoView({ block: "nearest" });
  });
}

function createCard(item, id) {
  const toggleSelection = () => {
    state.selected = state.selected === item ? null : item;
    updateControls();
  };
  const imageButton = createElement(
    "button",
    { ariaLabel: "Select", onclick: toggleSelection, onfocus: () => showPreview(item) },
    createImage(item),
  );
  const node = createElement(
    "div",
    { className: "member", onmouseenter: () => showPreview(item) },
    imageButton,
    createButton("✓", () => performAction("move", { items: [item], cluster: id }), {
      className: "yes",
      title: "Belongs here",
    }),
    createButton("✕", () => performAction("reject", { item, cluster: id }), {
      className: "no",
      title: "Does not belong here",
    }),
  );
  node.dataset.item = item;
  makeDraggable(imageButton, { item });
  return node;
}

async function renderPanel(id, panel) {
  const { rows, joins } = await requestJson(
    "cluster",
    panel.confirmed === null ? { id } : { id, confirmed: panel.confirmed },
  );
  panel.cards = new Map(rows.flatMap((row) => row.items).map((item) => [item, createCard(item, id)]));
  const name = createElement("input", { type: "text", ariaLabel: "Name", value: getCluster(id).name, maxLength: 200 });
  name.oninput = () => (panel.typing = true);
  name.onchange = () => {
    panel.typing = false;
    performAction("rename", { cluster: id, name: name.value });
  };
  const parts = createElement("input", { type: "number", ariaLabel: "Parts", min: 2, value: 2 });
  const mergeTargets = createElement("select", { ariaLabel: "Merge into" });
  const mergeSelected = () =>
    mergeTargets.value
      ? performAction("merge", { cluster: id, into: Number(mergeTargets.value) })
      : showStatus("Choose the cluster to merge into first");
  const confirmRest = () => performAction("confirm", { items: [...panel.cards.keys()], cluster: id });
  const createJoinButton = ({ other, count, pair }) =>
    createElement(
      "button",
      {
        className: "join",
        onclick: () => performAction("join", { cluster: id, other }),
        onmouseenter: () => showPreview(...pair),
      },
      createImage(...pair),
      `Join ${count} with ${getCluster(other).label}`,
    );
  const moveButton = createButton("Move selected here", () =>
    performAction("move", { items: [state.selected], cluster: id }),
  );
  Object.assign(panel, {
    typing: false,
    name,
    mergeTargets,
    moveButton,
    size: createElement("span"),
    hint: createElement("span", { className: "hint" }),
  });
  const onClose = () => enqueueTask(() => refreshPage(closePanel(id) ?? false));
  const node = createElement(
    "section",
    {},
    createElement(
      "div",
      { className: "tools" },
      name,
      panel.size,
      panel.hint,
      createButton("Close", onClose, { className: "close" }),
    ),
    ...rows.flatMap(({ title, items }) => [
      createElement("h2", { textContent: title, hidden: !items.length && panel.confirmed === null }),
      createElement("div", { className: "row" }, ...items.map((item) => panel.cards.get(item))),
    ]),
    createElement(
      "div",
      { className: "tools" },
      panel.confirmed === null
        ? createButton("The rest are right", confirmRest)
        : createButton("Back to review", () => openPanel(id)),
      createButton(panel.confirmed === null ? "See confirmed" : "More", () =>
        openPanel(id, (panel.confirmed ?? -1) + 1),
      ),
      moveButton,
      mergeTargets,
      createButton("Merge", mergeSelected),
      createButton("Split in", () => performAction("split", { cluster: id, parts: Number(parts.value) })),
      parts,
      createButton("Cut all", () => performAction("cut", { cluster: id }), { hidden: !state.overview.strokes }),
    ),
    createElement("div", { className: "tools", hidden: !joins.length }, ...joins.map(createJoinButton)),
  );
  node.dataset.cluster = id;
  makeDropTarget(node, id);
  panel.node ? panel.node.replaceWith(node) : getElement("panels").append(node);
  panel.node = node;
}

function updateControls() {
  const { title, items, confirmed, clusters, undo, pages, strokes } = state.overview;
  getElement("title").textContent = document.title = title;
  const noun = strokes ? "strokes" : "images";
  getElement("counts").textContent = `${items} ${noun} in ${clusters.length} clusters, ${confirmed} confirmed`;
  Object.assign(getElement("undo"), { disabled: !undo, title: undo && `Undo ${undo}` });
  Object.assign(getElement("next-page"), {
    hidden: pages < 2,
    textContent: `More clusters (${Math.min(state.page + 1, pages)} of ${pages})`,
  });
  Object.assign(getElement("cut"), { hidden: !strokes, disabled: state.selected === null });
  getElement("help").hidden = state.panels.size > 0;
  for (const [id, panel] of state.panels) {
    if (!panel.node) continue;
    const cluster = getCluster(id);
    panel.name.placeholder = cluster.label;
    panel.size.textContent = `${cluster.size} ${noun}`;
    panel.hint.textContent = cluster.hint ?? "";
    panel.moveButton.disabled = state.selected === null;
    const options = clusters.filter((entry) => entry.id !== id).map((entry) => new Option(entry.label, entry.id));
    const selectedId = panel.mergeTargets.value;
    options.forEach((option) => (option.selected = option.value === selectedId));
    panel.mergeTargets.replaceChildren(new Option("Merge into…", ""), ...options);
    for (const [item, node] of panel.cards) {
      const mark = state.marks[item] ?? { cluster: id };
      node.classList.toggle("confirmed", mark.cluster === id && Boolean(mark.confirmed));
      node.classList.toggle("rejected", mark.cluster !== id);
      node.classList.toggle("selected", state.selected === item);
      node.title = mark.cluster === id ? "" : `Now in ${getCluster(mark.cluster)?.label}`;
    }
  }
}

getElement("recluster").onclick = () => performAction("recluster");
getElement("undo").onclick = () => performAction("undo");
getElement("cut").onclick = () => performAction("cut", { item: state.selected });
getElement("new-cluster").onclick = () =>
  state.selected === null
    ? showStatus("Select a member first, or drop one here")
    : performAction("move", { items: [state.selected], cluster: null });
getElement("next-page").onclick = () =>
  enqueueTask(() => {
    state.page = (state.page + 1) % state.overview.pages;
    return refreshPage(false);
  });
makeDropTarget(getElement("new-cluster"), null);
const hasUnsavedChanges = () => state.pendingCount || [...state.panels.values()].some((panel) => panel.typing);
window.onbeforeunload = (event) => (hasUnsavedChanges() ? event.preventDefault() : undefined);
enqueueTask(() => refreshPage(true));
