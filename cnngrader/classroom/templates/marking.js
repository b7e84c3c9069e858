// Points and comments typed here. A field's defaultValue is what the file was last seen to hold.

const form = document.getElementById("marking");
if (form) {
  const fields = [...form.querySelectorAll("[name]")], chooser = form.querySelector("[type=file]");
  const cardOf = field => field.closest("article").dataset;
  const keyOf = field => JSON.stringify([cardOf(field).id, cardOf(field).criterion, field.name]);
  const tidy = (field, text) => field.name === "points" ? pointsOf(text) : text.trim();
  const typed = field => tidy(field, field.value), seen = field => tidy(field, field.defaultValue);
  const changed = () => fields.filter(field => typed(field) !== seen(field));
  const say = text => { document.getElementById("saved").textContent = text; };
  const named = field => `${cardOf(field).name} (${cardOf(field).criterion})`;

  // Typing outlives a reload, and a regrade, until it is saved.
  const drafts = `cnngrader:${location.pathname}`;
  const kept = JSON.parse(localStorage.getItem(drafts) ?? "{}"), here = new Set(fields.map(keyOf));
  const elsewhere = Object.entries(kept).filter(([key]) => !here.has(key));  // not on this page now
  const remember = () => localStorage.setItem(drafts, JSON.stringify(Object.fromEntries(
    [...elsewhere, ...changed().map(field => [keyOf(field), [field.value, field.defaultValue]])])));

  function check(field) {
    const points = Number(typed(field));
    let problem = "";
    if (field.name === "points" && !(points >= 0 && points <= field.dataset.most)) {
      problem = `give a number from 0 to ${Number(field.dataset.most)}`;
    } else if (field.name === "comment" && /^\d+$/.test(typed(field))) {
      problem = "the comment is only a number";
    }
    field.setCustomValidity(problem);
    return problem;
  }

  async function save(file, write) {
    const scores = new ScoresFile(await file.arrayBuffer()), edits = changed();
    const held = field => scores.get(cardOf(field), field.name);
    const clashes = edits.filter(field => ![seen(field), typed(field)].includes(held(field)));
    if (clashes.length) {
      const list = clashes.map(field => `${named(field)} has “${held(field)}”`).join("; ");
      for (const field of clashes) field.defaultValue = held(field);
      throw new Error(`The file has changed since this page was made: ${list}. Save again to replace that with what you typed here.`);
    }
    for (const field of edits) scores.set(cardOf(field), field.name, typed(field));
    await write(scores.toBlob(), edits);
  }

  async function saveInPlace() {
    const [handle] = await showOpenFilePicker({ types: [{ accept: { "text/csv": [".csv"] } }] });
    await save(await handle.getFile(), async (blob, edits) => {
      const stream = await handle.createWritable();
      await stream.write(blob);
      await stream.close();
      for (const field of edits) field.defaultValue = field.value;
      remember();
      say("Saved. Grade again to bring the reports and grades up to date.");
    });
  }

  // A download may never reach the folder, so these edits stay unsaved until a regrade shows them.
  const download = () => save(chooser.files[0], blob => {
    const link = document.createElement("a");
    Object.assign(link, { href: URL.createObjectURL(blob), download: "manual-scores.csv" }).click();
    say("Downloaded. Put it in place of the manual-scores.csv beside this page, and grade again.");
  }).finally(() => { chooser.value = ""; });

  const refuse = error => say(`Nothing was saved. ${error.message}`);
  chooser.onchange = () => download().catch(refuse);
  form.onsubmit = event => {
    event.preventDefault();
    const wrong = changed().find(check);
    if (wrong) say(`Nothing was saved. For ${named(wrong)}, ${check(wrong)}.`);
    else if (window.showOpenFilePicker) saveInPlace().catch(refuse);
    else chooser.click();
  };
  form.oninput = ({ target }) => {
    if (target === chooser) return;
    check(target);
    say(`Not saved yet: ${changed().length}.`);
    remember();
  };
  // Enter goes on to the next answer's points, rather than saving.
  form.onkeydown = event => {
    if (event.key !== "Enter" || event.target.name !== "points") return;
    event.preventDefault();
    const next = event.target.closest("article").nextElementSibling;
    if (next?.hidden) next.closest("details").querySelector('[data-step="1"]').click();
    next?.querySelector("input").focus();
  };

  for (const field of fields) {
    const [value, before] = kept[keyOf(field)] ?? [];
    if (value === undefined || tidy(field, value) === seen(field)) continue;
    Object.assign(field, { defaultValue: before, value });
    check(field);
  }
  remember();
  if (changed().length) say(`Not saved yet: ${changed().length}.`);
}
