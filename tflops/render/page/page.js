
const table = document.getElementById("rows");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];
const filter = document.getElementById("filter"), shown = document.getElementById("shown");

// A figure that is not known has no key, and comes last in either order.
function sortKey(row, position, column) {
  const cell = row.cells[column], text = (cell.dataset.brief ?? cell.textContent).trim();
  if (headers[column].classList.contains("text")) return text.toLowerCase() || null;
  if (headers[column].textContent === "#") return position;
  if (cell.dataset.value) return BigInt(cell.dataset.value); // the text is rounded, or has a unit
  return /\d/.test(text) ? Number(text.replace(/[^\d.]/g, "")) : null;
}

headers.forEach((header, column) => header.addEventListener("click", () => {
  const order = header.getAttribute("aria-sort");
  const ascending = order ? order === "descending" : header.classList.contains("text") || !column;
  headers.forEach((each) => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const keyed = rows.map((row, position) => [sortKey(row, position, column), row]);
  keyed.sort(([a], [b]) => (a === null) - (b === null) || ((a > b) - (a < b)) * (ascending ? 1 : -1));
  const body = table.tBodies[0];
  body.replaceChildren();
  keyed.forEach(([, row]) => body.append(row));
  table.parentElement.scrollTop = 0;
}));
if (shown.dataset.sort) headers.find((each) => each.textContent.startsWith(shown.dataset.sort)).click();

// In a row's name, a word matches anywhere, so "net" finds "bisenetv2". In the other cells it must
// start a word, so "complete" does not find "incomplete". "int8" never finds "uint8".
// A fused operator's whole name holds other layers' too, so that counts only if nothing else does.
const names = rows.map((row) => row.dataset.name.toLowerCase());
const wordsOf = (row, read) => [...row.cells].map(read).join(" ").toLowerCase();
const cellTexts = rows.map((row) => wordsOf(row, (cell) => cell.textContent));
const wholeTexts = rows.map((row, i) => `${cellTexts[i]} ${wordsOf(row, (cell) => cell.title)}`);
function matches(words) {
  const patterns = words.map((word) => {
    const literal = word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    return {
      inName: new RegExp((/^int\d/.test(word) ? "(?<!u)" : "") + literal),
      inCells: new RegExp((/^[a-z]/.test(word) ? "(?<![a-z])" : "") + literal),
    };
  });
  const search = (texts) => texts.map((text, i) => (
    patterns.every(({ inName, inCells }) => inName.test(names[i]) || inCells.test(text))
  ));
  const found = search(cellTexts);
  return found.includes(true) ? found : search(wholeTexts);
}
function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean), found = matches(words);
  rows.forEach((row, i) => { row.hidden = !found[i]; });
  const items = rows.map((row, i) => (shown.dataset.counts === "models" ? row.dataset.name : i));
  const kept = new Set(items.filter((_, i) => found[i]));
  shown.value = words.length ? `${kept.size} of ${new Set(items).size} ${shown.dataset.counts}` : "";
  for (const bar of document.querySelectorAll("rect[data-from]")) {
    bar.classList.toggle("out", !found.slice(+bar.dataset.from, +bar.dataset.to).includes(true));
  }
  for (const point of document.querySelectorAll(".point")) {
    point.classList.toggle("out", !kept.has(point.dataset.name));
  }
  placeLabels();
}
filter.addEventListener("input", applyFilter);
// After Back, the browser puts the text back with no input event, and may do so after this one.
addEventListener("pageshow", () => setTimeout(applyFilter));

// Move each label to a free place beside its point. One that has none shows on hover.
function placeLabels() {
  // The models that fit choose their places first.
  const points = [...document.querySelectorAll(".point:not(.out)")]
    .sort((a, b) => a.classList.contains("misfit") - b.classList.contains("misfit"));
  const taken = points.map((point) => point.querySelector("circle").getBoundingClientRect());
  const labels = points.map((point) => point.querySelector("text"));
  const widths = labels.map((label) => label.getComputedTextLength());
  const plot = points[0]?.ownerSVGElement.getBoundingClientRect();
  const meets = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  points.forEach((point, i) => {
    const x = (taken[i].left + taken[i].right) / 2, y = (taken[i].top + taken[i].bottom) / 2;
    const places = [0, -11, 11].flatMap((dy) => [8, -8 - widths[i]].map((dx) => (
      { dx, dy, left: x + dx, right: x + dx + widths[i], top: y + dy - 6, bottom: y + dy + 6 }
    ))).filter((box) => box.left >= plot.left && box.right <= plot.right + 16 &&
      box.bottom <= plot.bottom + 7);
    const free = places.find((box) => !taken.some((other) => meets(box, other)));
    const place = free ?? places[0] ?? { dx: -widths[i] / 2, dy: -11 };
    labels[i].setAttribute("text-anchor", "start");
    labels[i].setAttribute("dx", place.dx);
    labels[i].setAttribute("dy", place.dy + 4);
    point.classList.toggle("crowded", !free);
    if (free) taken.push(free);
  });
}
placeLabels();
addEventListener("resize", placeLabels);

// A tap on a shortened name or on a "?" shows the whole text, since a phone cannot hover.
document.addEventListener("click", (event) => {
  const cell = event.target.closest("td[title]");
  if (!cell || !getSelection().isCollapsed) return; // the user may be selecting the text
  const content = cell.firstElementChild ?? cell;
  cell.dataset.brief ??= content.textContent;
  content.textContent = cell.classList.toggle("whole") ? cell.title : cell.dataset.brief;
});

for (const point of document.querySelectorAll(".point")) {
  point.addEventListener("click", () => {
    document.getElementById("tapped").textContent = point.querySelector("title").textContent;
  });
}

for (const code of document.querySelectorAll("pre")) {
  const button = Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy" });
  code.before(button);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch { // a page that is served without HTTPS has no navigator.clipboard
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  });
}
