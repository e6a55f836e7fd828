
const table = document.getElementById("rows");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];

const fullText = (cell) => cell.title || cell.textContent;

function sortKey(row, position, column) {
  const text = fullText(row.cells[column]).trim();
  if (headers[column].classList.contains("text")) return text.toLowerCase();
  if (headers[column].textContent === "#") return position;
  // What is not known may be anything, so it sorts as the largest.
  return text === "?" ? Infinity : Number(text.replace(/[^\d.]/g, ""));
}

headers.forEach((header, column) => header.addEventListener("click", () => {
  const order = header.getAttribute("aria-sort");
  const ascending = order ? order === "descending" : header.classList.contains("text") || !column;
  headers.forEach((each) => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const keyed = rows.map((row, position) => [sortKey(row, position, column), row]);
  keyed.sort(([a], [b]) => ((a > b) - (a < b)) * (ascending ? 1 : -1));
  const body = table.tBodies[0];
  body.replaceChildren();
  keyed.forEach(([, row]) => body.append(row));
}));

const texts = rows.map((row) => [...row.cells].map(fullText).join(" ").toLowerCase());
document.getElementById("filter").addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/);
  rows.forEach((row, i) => { row.hidden = !words.every((word) => texts[i].includes(word)); });
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").value = `${shown} of ${rows.length} rows`;
});

// Move each label to a free place beside its point. One that has none shows on hover.
function placeLabels() {
  const points = [...document.querySelectorAll(".point")];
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
