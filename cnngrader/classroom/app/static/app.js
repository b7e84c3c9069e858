"use strict";
// Saves each decision as it is made, and adds the keys. The server holds all the state.

const TYPING_PAUSE = 500, RETRY_AFTER = 2000, PULSE_EVERY = 15000, LOADING_STOPPED = 5000;
const main = document.querySelector("main");
let touched = false, leaving = false, sending = Promise.resolve();

function post(address, body, keepalive = false) {
  return fetch(address, { method: "POST", body, keepalive, redirect: "error" });
}

class Decision {
  constructor(form) {
    form.reset(); // never show what a browser remembers of another page
    this.form = form;
    this.page = [...crypto.getRandomValues(new Uint32Array(3))].map(n => n.toString(36)).join("");
    this.sequence = this.edit = this.changes = this.saved = 0;
    form.addEventListener("focusin", () => this.edit++);
    form.addEventListener("input", event => this.changed(event.target.type === "checkbox"));
    form.addEventListener("focusout", () => this.flush());
    form.addEventListener("submit", event => { event.preventDefault(); this.flush(); });
  }

  get unsaved() { return this.saved < this.changes; }

  changed(atOnce) {
    this.changes++;
    this.form.setAttribute("aria-busy", "true");
    if (atOnce) this.edit++;
    this.later(atOnce ? 0 : TYPING_PAUSE);
  }

  later(delay) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush(), delay);
  }

  // One request at a time, each with the whole form as it is by then.
  flush() {
    return sending = sending.then(() => this.unsaved && this.send());
  }

  body() {
    const body = new URLSearchParams(new FormData(this.form));
    body.set("page", this.page);
    body.set("sequence", ++this.sequence);
    body.set("edit", this.edit);
    body.set("state", main.dataset.state);
    if (this.confirming) body.set("confirm", "yes");
    return body;
  }

  async send() {
    const changes = this.changes, problem = this.form.querySelector(".saving");
    let reply;
    try {
      const response = await post(this.form.action, this.body());
      reply = await response.json().catch(() => ({
        error: response.status === 403
          ? "Open the link that cnngrader serve printed in another tab. This one will then save."
          : `The gradebook answered ${response.status}.`,
        retry: true,
      }));
    } catch {
      reply = { error: "The gradebook does not answer. Keep this page open.", retry: true };
    }
    problem.textContent = reply.error ? `Not saved. ${reply.error}` : "";
    if (reply.retry) this.later(RETRY_AFTER);
    if (reply.error) return;
    this.saved = changes;
    if (!this.unsaved) {
      this.confirming = false;
      this.form.removeAttribute("aria-busy");
    }
    this.clashed = reply.seen === null;
    if (!this.clashed) this.form.elements.seen.value = reply.seen;
    for (const part of [...new DOMParser().parseFromString(reply.parts, "text/html").body.children]) {
      const old = document.getElementById(part.id);
      if (old && !old.isEqualNode(part)) old.replaceWith(part);
    }
    if (!main.dataset.pulse) return;
    if (reply.is_current) main.dataset.state = reply.state;
    else if (!this.clashed) document.getElementById("outdated").hidden = false;
  }
}

const decisions = new Map([...document.querySelectorAll("form.decision")].map(form => [form, new Decision(form)]));
const unsaved = () => [...decisions.values()].filter(each => each.unsaved);

// Leaves the page once all is saved. A refusal or a new clash keeps the marker here to see it.
async function leave(go) {
  if (leaving) return;
  leaving = main.inert = true;
  const waiting = unsaved();
  await Promise.all(waiting.map(each => each.flush()));
  const stuck = waiting.find(each => each.unsaved || each.clashed);
  setTimeout(() => { leaving = main.inert = false; }, stuck ? 0 : LOADING_STOPPED);
  if (stuck) stuck.form.scrollIntoView({ block: "nearest" });
  else go();
}

document.addEventListener("click", event => {
  const link = event.target.closest("a[href]"), button = event.target.closest("button");
  const isElsewhere = link && (link.pathname !== location.pathname || !link.hash);
  if (decisions.size && isElsewhere && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    leave(() => link.getAttribute("href") ? location.assign(link.href) : location.reload());
  } else if (button?.name === "confirm") {
    decisions.get(button.form).confirming = true;
    decisions.get(button.form).changed(true);
  } else if (button?.dataset.full) {
    for (const item of button.form.querySelectorAll(":checked")) item.checked = false;
    button.form.elements.number.value = button.dataset.full;
    decisions.get(button.form).confirming = true;
    decisions.get(button.form).changed(true);
  }
});

// Points are either typed or made of items, so going from one to the other starts afresh.
document.addEventListener("input", ({ target }) => {
  touched = true;
  if (target.name !== "item") return;
  target.form.elements.number.value = "";
  if (!target.form.querySelector(":checked")) target.form.elements.adjustment.value = "";
});

document.addEventListener("submit", event => {
  const form = event.target, { submitter } = event;
  if (!decisions.size || decisions.has(form)) return;
  event.preventDefault();
  leave(() => {
    // A save may have replaced the form meanwhile, and `submit` leaves the button's value out.
    const copy = document.body.appendChild(document.createElement("form"));
    Object.assign(copy, { method: "post", action: form.getAttribute("action"), hidden: true });
    for (const [name, value] of new FormData(form, submitter)) {
      copy.append(Object.assign(document.createElement("input"), { name, value }));
    }
    copy.submit();
  });
});

// Back, reload and closing the tab do not wait, so the last change is sent as they go.
for (const name of ["beforeunload", "pagehide"]) {
  addEventListener(name, event => {
    for (const each of unsaved()) {
      post(each.form.action, each.body(), true).catch(() => {});
      if (each.form.querySelector(".saving").textContent) event.preventDefault();
    }
  });
}
addEventListener("pageshow", event => { if (event.persisted) location.reload(); });

async function pulse() {
  const [form] = decisions.keys(), known = main.dataset.state;
  const { student, criterion } = form.elements;
  const body = new URLSearchParams({ student: student.value, criterion: criterion.value });
  const reply = await post(main.dataset.pulse, body).then(r => r.json()).catch(() => ({}));
  if (!reply.state || reply.state === known || known !== main.dataset.state) return;
  if (unsaved().length || leaving) return;
  const isTyping = document.activeElement.matches("input, textarea, select");
  if (touched || isTyping) document.getElementById("outdated").hidden = false;
  else location.reload();
}
if (main.dataset.pulse) {
  setTimeout(pulse, 500); // a save sent while the last page closed may have been overtaken
  setInterval(pulse, PULSE_EVERY);
  document.addEventListener("visibilitychange", () => document.hidden ? unsaved().forEach(each => each.flush()) : pulse());
}

function focus(field) {
  field.focus();
  field.select();
}

if (main.classList.contains("marking")) {
  const form = main.querySelector("form.decision"), next = document.getElementById("next");
  document.addEventListener("keydown", event => {
    const { key, target } = event, command = event.ctrlKey || event.metaKey;
    if (leaving || event.isComposing) return;
    if (key === "Escape") return target.blur();
    if (key === "Enter") {
      const goesOn = target.matches("textarea") ? command : target === document.body || target.matches(".decision input");
      if (!goesOn) return;
      event.preventDefault();
      return event.repeat || next.click();
    }
    if (command || event.altKey || event.repeat) return;
    if (target.matches("input:not([type=checkbox]), textarea, select")) return;
    if (/^\d$/.test(key) && !form.querySelector(".item")) return focus(form.elements.number);
    const control = [...main.querySelectorAll("[data-key]")]
      .find(each => each.dataset.key === key && each.offsetParent);
    if (!control && key !== "c") return;
    event.preventDefault();
    if (key === "c") {
      form.elements.text.focus();
      form.elements.text.selectionStart = form.elements.text.value.length;
    } else if (control.matches("details")) {
      control.open = true;
      focus(control.querySelector("[name=text]"));
    } else if (control.matches("input:not([type=checkbox])")) focus(control);
    else control.click();
  });
}
