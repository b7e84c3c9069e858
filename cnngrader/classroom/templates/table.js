"use strict";

// Every long list is shown a page at a time. Returns a function that filters it.
function paged(box) {
  const list = box.querySelector("[data-items]"), size = Number(box.dataset.pageSize);
  const pager = box.querySelector(".pager"), [previous, next] = pager.querySelectorAll("button");
  let page = 0, keep = () => true;
  function show() {
    const kept = [...list.children].filter(keep), start = page * size;
    const shown = new Set(kept.slice(start, start + size));
    for (const item of list.children) item.hidden = !shown.has(item);
    previous.disabled = page === 0;
    next.disabled = start + size >= kept.length;
    pager.hidden = kept.length > 0 && kept.length <= size;
    pager.lastElementChild.textContent =
      kept.length ? `${start + 1} to ${start + shown.size} of ${kept.length}` : "Nobody matches.";
  }
  for (const button of [previous, next]) {
    button.onclick = () => {
      page += Number(button.dataset.step);
      show();
      if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
    };
  }
  show();
  return (test = keep) => { keep = test; page = 0; show(); };
}

const students = document.getElementById("students"), search = students.querySelector("input");
const filters = new Map([...document.querySelectorAll("[data-page-size]")].map(box => [box, paged(box)]));
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

search.oninput = () => {
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  filters.get(students)(row => {
    const name = plain(row.cells[0].textContent);
    const tags = plain(`${row.cells[1].textContent} ${row.dataset.tags}`).split(/\s+/);
    return words.every(word => name.includes(word) || tags.some(tag => tag.startsWith(word)));
  });
};
for (const link of document.querySelectorAll("[data-search]")) {
  link.onclick = () => { search.value = link.dataset.search; search.oninput(); };
}

const headings = students.querySelectorAll("th"), collator = new Intl.Collator(undefined, { numeric: true });
headings.forEach((heading, column) => {
  heading.firstElementChild.onclick = () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = heading.classList.contains("number") ? (a, b) => a - b : collator.compare;
    const body = students.querySelector("tbody");
    const rows = [...body.rows].map(row => [row.cells[column].dataset.value, row]);
    // A blank is not a zero, so it comes last either way.
    rows.sort(([a], [b]) => a && b ? sign * compare(a, b) : !a - !b);
    body.append(...rows.map(([, row]) => row));
    filters.get(students)();
  };
});
