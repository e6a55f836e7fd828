
const table = document.getElementById("rows");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];
const filter = document.getElementById("filter"), shown = document.getElementById("shown");

// A figure that is not known has no key, and comes last in either order.
function sortKey(row, position, column) {
  const text = row.cells[column].textContent.trim();
  if (headers[column].classList.contains("text")) return text.toLowerCase() || null;
  if (headers[column].textContent === "#") return position;
  const last = text.split(" to ").at(-1); // a range goes by its high end
  return /\d/.test(last) ? Number(last.replace(/[^\d.]/g, "")) : null;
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

// A word matches where one starts, so "int8" is not in "uint8", but "net" is in "MobileNet".
// A fused operator's whole name holds other layers' too, so that counts only if nothing else does.
const ownTexts = rows.map((row) => {
  const text = [row.dataset.name, ...[...row.cells].map((cell) => cell.textContent)].join(" ");
  return `${text} ${text.replace(/([a-z])([A-Z])/g, "$1 $2")}`.toLowerCase();
});
const wholeTexts = rows.map((row, i) => (
  `${ownTexts[i]} ${[...row.cells].map((cell) => cell.title).join(" ").toLowerCase()}`
));
function matches(words) {
  const patterns = words.map((word) => new RegExp(
    (/^[a-z]/.test(word) ? "(?<![a-z])" : "") + word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")
  ));
  const own = ownTexts.map((text) => patterns.every((pattern) => pattern.test(text)));
  if (own.includes(true)) return own;
  return wholeTexts.map((text) => patterns.every((pattern) => pattern.test(text)));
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
  const points = [...document.querySelectorAll(".point:not(.out)")];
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
