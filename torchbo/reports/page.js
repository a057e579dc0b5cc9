"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const ROWS_AT_FIRST = 15;
const ROWS_ADDED = 500;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// Numbers come before text, and empty cells last in either direction.
function compare(first, second, direction) {
  if (first === null || second === null) return (first === null) - (second === null);
  if (typeof first !== typeof second) return typeof first === "number" ? -1 : 1;
  return direction * (typeof first === "number" ? first - second : first.localeCompare(second));
}

function format(value) {
  if (typeof value !== "number" || (Number.isInteger(value) && Math.abs(value) < 1e15)) return value ?? "";
  const rounded = Number(value.toPrecision(5));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e15 ? rounded.toExponential() : rounded;
}

function buildTable(holder) {
  const { header, rows } = data[holder.dataset.index];
  const table = add(holder, "table");
  const head = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = holder.parentNode.insertBefore(document.createElement("button"), holder.nextSibling);
  const numeric = header.map((_, column) => rows.some((row) => typeof row[column] === "number"));
  let shown = ROWS_AT_FIRST;

  function fill() {
    body.replaceChildren();
    for (const row of rows.slice(0, shown)) {
      const line = add(body, "tr");
      row.forEach((value, column) => {
        const cell = add(line, "td", format(value));
        cell.title = value ?? "";
        cell.classList.toggle("number", numeric[column]);
      });
    }
    more.hidden = shown >= rows.length;
    more.textContent = `Show more (${shown} of ${rows.length} rows shown)`;
  }

  header.forEach((name, column) => {
    const cell = add(head, "th");
    cell.classList.toggle("number", numeric[column]);
    add(cell, "button", name).onclick = () => {
      const direction = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of head.children) other.ariaSort = null;
      cell.ariaSort = direction > 0 ? "ascending" : "descending";
      rows.sort((first, second) => compare(first[column], second[column], direction));
      fill();
    };
  });
  more.className = "more";
  more.onclick = () => {
    shown += ROWS_ADDED;
    fill();
  };
  fill();
}

function draw(holder) {
  if (holder.data) return;
  const chart = data[holder.dataset.index];
  // The buttons are listed, since plotly's own set has one that uploads the chart.
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  Plotly.newPlot(holder, chart.data, chart.layout, { responsive: true, displaylogo: false, modeBarButtons });
}

document.querySelectorAll(".table").forEach(buildTable);

// Charts are drawn as they come near the screen, so a large report opens at once.
const charts = document.querySelectorAll(".chart");
const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "800px" },
);
charts.forEach((holder) => watcher.observe(holder));
addEventListener("beforeprint", () => {
  document.querySelectorAll("details").forEach((part) => (part.open = true));
  charts.forEach(draw);
});
