// Data from the dataset is inserted as text, never as HTML.
const getElement = (id) => document.getElementById(id);
const filters = getElement("filters");
const state = { page: 0, results: { rows: [], pages: 0, count: 0 }, openIndex: null, requestId: 0 };

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function getJson(route, query = {}) {
  const response = await fetch(`${route}?${new URLSearchParams(query)}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function setOptions(name, values) {
  const select = filters.elements[name];
  select.replaceChildren(new Option("any", ""), ...values.map((value) => new Option(value, value)));
  select.parentElement.hidden = !values.length;
}

function getImageUrl(row, overrides = {}) {
  const layers = [...getElement("layers").querySelectorAll(":checked")].map((box) => box.value);
  return `image?${new URLSearchParams({ position: row.position, layers, ...overrides })}`;
}

async function loadPage(page, openIndex = null) {
  const requestId = ++state.requestId;
  const results = await getJson("rows", [...new FormData(filters), ["page", page]]);
  if (requestId !== state.requestId) return;
  Object.assign(state, { page, results, openIndex: openIndex === -1 ? results.rows.length - 1 : openIndex });
  await renderPage();
}

async function renderPage() {
  const { page, results, openIndex } = state;
  const isDetailView = openIndex !== null;
  getElement("grid").hidden = isDetailView;
  getElement("detail").hidden = getElement("close").hidden = !isDetailView;
  getElement("previous").disabled = !page && !openIndex;
  getElement("next").disabled = page + 1 >= results.pages && (!isDetailView || openIndex + 1 >= results.rows.length);
  getElement("status").value = results.count
    ? `${results.count} images, page ${page + 1} of ${results.pages}`
    : "No image matches";
  if (isDetailView) return renderDetail(results.rows[openIndex]);
  const createCard = (row, index) =>
    createElement(
      "button",
      { onclick: () => showSample(index) },
      createElement("img", { src: getImageUrl(row), alt: "" }),
      row.id,
    );
  getElement("grid").replaceChildren(...results.rows.map(createCard));
}

async function renderDetail(row) {
  Object.assign(getElement("image"), { src: getImageUrl(row, { whole: 1 }), alt: row.id });
  const groundTruth = await getJson("ground-truth", { position: row.position });
  if (row !== state.results.rows[state.openIndex]) return;
  const parts = [createElement("h2", {}, groundTruth.id)];
  if (groundTruth.text) parts.push(createElement("pre", {}, groundTruth.text));
  for (const [title, pairs] of Object.entries(groundTruth.tables).filter(([, pairs]) => pairs.length)) {
    const cells = pairs.flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]);
    parts.push(createElement("h2", {}, title), createElement("dl", {}, ...cells));
  }
  getElement("metadata").replaceChildren(...parts);
}

function showSample(openIndex) {
  state.openIndex = openIndex;
  return renderPage();
}

function navigateBy(offset) {
  if (state.openIndex === null) return loadPage(state.page + offset);
  return state.results.rows[state.openIndex + offset]
    ? showSample(state.openIndex + offset)
    : loadPage(state.page + offset, offset > 0 ? 0 : -1);
}

addEventListener("unhandledrejection", (event) => (getElement("status").value = event.reason.message));
const metadata = await getJson("metadata");
document.title = getElement("name").textContent = metadata.name;
for (const name of ["split", "subset", "level"]) setOptions(name, metadata[name]);
setOptions("label", Object.keys(metadata.labels));
setOptions("value", []);
for (const layer of metadata.layers) {
  const box = createElement("input", { type: "checkbox", value: layer.name, onchange: renderPage });
  if (layer.colour) box.style.accentColor = `rgb(${layer.colour})`;
  getElement("layers").append(createElement("label", {}, box, layer.name));
}
getElement("layers").hidden = !metadata.layers.length;
filters.onchange = ({ target }) => {
  if (target.name === "label") setOptions("value", metadata.labels[target.value] ?? []);
  return loadPage(0);
};
getElement("previous").onclick = () => navigateBy(-1);
getElement("next").onclick = () => navigateBy(1);
getElement("close").onclick = () => showSample(null);
getElement("image").onclick = ({ target }) => target.classList.toggle("whole");
addEventListener("keydown", ({ key, target }) => {
  const button = { ArrowLeft: "previous", ArrowRight: "next", Escape: "close" }[key];
  if (button && target.tagName !== "SELECT") getElement(button).click();
});
await loadPage(0);
