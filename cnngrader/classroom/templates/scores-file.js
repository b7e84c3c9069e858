// manual-scores.csv as it is on disk now, which may be newer than this page.

const titleOf = text => text.toLowerCase().replace(/[^a-z]/g, "");
const idOf = text => text.normalize("NFKC").toLowerCase().replace(/^0*(\d+?)(\.0+)?$/, "$1");
const unguarded = text => text.replace(/^'(?=\s*[-+=@])/, "").replace(/\r\n?/g, "\n").trim();
const pointsOf = text => text.trim() && String(Number(text.replace(",", ".")));

function parseCsv(text, delimiter) {
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|((?!")[^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n|\\r|\\n|$)`, "y");
  const rows = [[]];
  for (let found; (found = cell.exec(text));) {
    rows.at(-1).push(found[1]?.replaceAll('""', '"') ?? found[2]);
    if (!found[3]) return rows.at(-1).join("") ? rows : rows.slice(0, -1);
    if (found[3] !== delimiter) rows.push([]);
  }
  return [];
}

class ScoresFile {
  constructor(bytes) {
    const text = new TextDecoder().decode(bytes);
    if (/[\ufffd\0]/.test(text)) throw new Error('Save that file as "CSV UTF-8" first.');
    for (this.delimiter of ",;\t") {
      this.rows = parseCsv(text, this.delimiter);
      this.header = this.rows.find(row => ["id", "criterion", "points"].every(title => row.map(titleOf).includes(title)));
      if (this.header) return;
    }
    throw new Error("That is not manual-scores.csv, or a quotation mark in it is out of place.");
  }

  cell(row, title) {
    return unguarded(row[this.header.map(titleOf).indexOf(title)] ?? "");
  }

  rowsOf({ id, criterion }) {
    const alike = this.rows.filter(row =>
      idOf(this.cell(row, "id")) === idOf(id) && idOf(this.cell(row, "criterion")) === idOf(criterion));
    const exact = alike.filter(row => this.cell(row, "id") === id);
    return exact.length ? exact : alike;
  }

  get(card, title) {
    const given = this.rowsOf(card).map(row => this.cell(row, title)).filter(Boolean);
    return [...new Set(title === "points" ? given.map(pointsOf) : given)].join("\n");
  }

  set(card, title, value) {
    let rows = this.rowsOf(card);
    if (!rows.length) {
      this.rows.push(...rows = [this.header.map(() => "")]);
      for (const key of this.header.map(titleOf)) if (card[key]) this.put(rows[0], key, card[key]);
    }
    // Where cells are parted by semicolons, a spreadsheet would read 7.5 as a date.
    if (title === "points" && this.delimiter === ";") value = value.replace(".", ",");
    rows.forEach((row, index) => this.put(row, title, index ? "" : value));
  }

  put(row, title, value) {
    if (!this.header.map(titleOf).includes(title)) this.header.push(title);
    row[this.header.map(titleOf).indexOf(title)] = value.replace(/^(?=\s*[-+=@])/, "'");
  }

  toBlob() {
    const quoted = (cell = "") => /["\r\n,;\t]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
    const lines = this.rows.map(row => Array.from(row, quoted).join(this.delimiter) + "\r\n");
    return new Blob(["\ufeff", ...lines], { type: "text/csv" });
  }
}
