// The correction editor. Offsets count code points, as the server's do.
const SEVERITIES = ["minor", "major", "critical"];
const WORD_CHARACTER = /[\p{L}\p{N}\p{M}]/u;
const editors = new WeakMap();
const editorOf = (node) => editors.get((node?.closest ? node : node?.parentElement)?.closest(".editor"));

class Editor {
  isChanged = false;
  #selection = null; // the range that was last selected or clicked in the translation

  constructor(form) {
    const { text, marks, is_marked: isMarked } = JSON.parse(form.dataset.editor);
    this.form = form;
    this.characters = [...text];
    this.marks = marks.map((mark) => ({ ...mark, isOwn: isMarked }));
    this.wasMarked = isMarked || marks.length > 0;
    this.words = this.#find(".words");
    form.addEventListener("click", ({ target }) => this.#act(target));
    form.addEventListener("input", ({ target }) => {
      if (target.name === "edit") this.#setChanged();
    });
    this.words.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      this.#add("major");
    });
    this.#draw();
  }

  /** The reviewer's own marks, or null if they have said nothing about the marks. */
  spans(confirmsAll) {
    const own = this.marks.filter((mark) => confirmsAll || mark.isOwn);
    const hasRemovedAll = this.wasMarked && !this.marks.length;
    return own.length || confirmsAll || hasRemovedAll ? own.map(({ isOwn, ...mark }) => mark) : null;
  }

  select(range) {
    const text = this.#find(".selectable");
    const before = document.createRange();
    before.selectNodeContents(text);
    before.setEnd(range.startContainer, range.startOffset);
    const start = [...before.toString()].length;
    before.selectNodeContents(text);
    if (text.contains(range.endContainer)) before.setEnd(range.endContainer, range.endOffset);
    this.#selection = { start, end: [...before.toString()].length };
    if (!range.collapsed && !this.#find(".is-omission").checked) this.words.value = this.#textOf(this.#selection);
  }

  showState(text) {
    this.#find(".save-state").textContent = text;
  }

  #find(selector) {
    return this.form.querySelector(selector);
  }

  #textOf({ start, end }) {
    return this.characters.slice(start, end).join("");
  }

  #setChanged() {
    this.isChanged = true;
    this.showState("Not saved yet");
  }

  #setMarks(marks) {
    this.marks = marks.toSorted((a, b) => a.start - b.start);
    this.#setChanged();
    this.#draw();
  }

  #act({ dataset: { action }, value, parentElement }) {
    const mark = this.marks[parentElement?.dataset.index];
    if (action === "add") this.#add(value);
    else if (action === "remove-all") this.#setMarks([]);
    else if (action === "remove") this.#setMarks(this.marks.filter((other) => other !== mark));
    else if (action === "confirm") this.#setMarks(this.marks.map((other) => (other === mark ? { ...mark, isOwn: true } : other)));
    if (action) this.words.focus({ preventScroll: true }); // the button may be gone
  }

  #add(severity) {
    const words = this.words.value.trim();
    const isOmission = this.#find(".is-omission").checked;
    const at = this.#selection?.end ?? this.characters.length;
    const range = words && (isOmission ? { start: at, end: at, missing: words } : this.#locate(words));
    const problem = this.#find(".problem");
    problem.replaceChildren();
    if (!range) {
      const textContent = isOmission ? "Type the words that are omitted." : "Select the wrong words in the translation, or type them exactly.";
      problem.append(Object.assign(document.createElement("p"), { className: "notice error", textContent }));
      return;
    }
    // The new mark replaces the marks inside it, except for omissions, which have no length.
    const kept = this.marks.filter(({ start, end }) => start === end || start < range.start || end > range.end);
    this.#setMarks([...kept, { ...range, severity, isOwn: true }]);
    this.words.value = "";
    this.#find(".is-omission").checked = false;
    this.#selection = null;
  }

  /** Prefers the selection, then a whole word to a part of one, and then a place that the reviewer has not marked. */
  #locate(words) {
    const { length } = [...words];
    const matches = this.characters.map((_, start) => ({ start, end: start + length })).filter((range) => this.#textOf(range) === words);
    const selection = this.#selection;
    if (selection && this.#textOf(selection).trim() === words) return matches.find(({ start }) => start >= selection.start);
    const splitsWord = (at) => [at - 1, at].every((index) => WORD_CHARACTER.test(this.characters[index] ?? ""));
    const wholeWords = matches.filter(({ start, end }) => !splitsWord(start) && !splitsWord(end));
    const candidates = wholeWords.length ? wholeWords : matches;
    const isMarked = ({ start, end }) => this.marks.some((mark) => mark.isOwn && mark.start === start && mark.end === end);
    return candidates.find((range) => !isMarked(range)) ?? candidates[0];
  }

  #draw() {
    this.#find(".chips").replaceChildren(...this.marks.map((mark, index) => this.#makeChip(mark, index)));
    this.#drawText();
  }

  #makeChip(mark, index) {
    const chip = this.#find("template").content.firstElementChild.cloneNode(true);
    const words = this.#textOf(mark) || mark.missing;
    const select = chip.querySelector("select");
    chip.dataset.index = index;
    chip.classList.toggle("suggested", !mark.isOwn);
    chip.querySelector("i").hidden = mark.start < mark.end;
    chip.querySelector("bdi").textContent = words;
    chip.querySelector("[data-action=confirm]").setAttribute("aria-label", `Confirm the mark on ${words}`);
    chip.querySelector("[data-action=remove]").setAttribute("aria-label", `Remove the mark on ${words}`);
    select.setAttribute("aria-label", `Severity of ${words}`);
    select.value = mark.severity;
    select.addEventListener("change", () => {
      Object.assign(mark, { severity: select.value, isOwn: true });
      chip.classList.remove("suggested");
      this.#setChanged();
      this.#drawText();
    });
    return chip;
  }

  /** Where marks overlap, the reviewer's is shown rather than the metric's, and then the worse. */
  #drawText() {
    const ranks = this.characters.map(() => -1);
    const omissions = this.marks.filter(({ start, end }) => start === end);
    for (const { start, end, severity, isOwn } of this.marks) {
      const rank = SEVERITIES.indexOf(severity) + (isOwn ? SEVERITIES.length : 0);
      for (let at = start; at < end; at++) ranks[at] = Math.max(ranks[at], rank);
    }
    const makeMark = (className, textContent) => Object.assign(document.createElement("mark"), { className, textContent });
    const nodes = [];
    for (let start = 0, end = 0; end <= ranks.length; end++) {
      const omitted = omissions.filter((omission) => omission.start === end);
      if (end > start && (ranks[end] !== ranks[start] || omitted.length)) {
        const text = this.#textOf({ start, end });
        nodes.push(ranks[start] < 0 ? text : makeMark(SEVERITIES[ranks[start] % SEVERITIES.length], text));
        start = end;
      }
      for (const { severity, missing } of omitted) {
        nodes.push(makeMark(`omission ${severity}`, ""));
        nodes.at(-1).dataset.text = missing;
      }
    }
    this.#find(".selectable").replaceChildren(...nodes);
  }
}

document.addEventListener("htmx:load", ({ target }) => {
  if (target.matches(".editor")) editors.set(target, new Editor(target));
});

document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  const range = selection.rangeCount ? selection.getRangeAt(0) : null;
  if (range?.startContainer.parentElement?.closest(".selectable")) editorOf(range.startContainer).select(range);
});

document.addEventListener("htmx:configRequest", ({ target, detail: { verb, parameters } }) => {
  const editor = editorOf(target);
  if (!editor || verb !== "post") return;
  // The reviewer may have to answer a refusal, and the marks then stay confirmed.
  editor.confirmsAll = parameters.confirm !== undefined || (parameters.overwrite !== undefined && editor.confirmsAll);
  parameters.spans = JSON.stringify(editor.spans(editor.confirmsAll));
});

// A successful answer replaces the editor, so nothing may be typed while it is on its way.
document.addEventListener("htmx:beforeSend", ({ target, detail: { xhr } }) => {
  const editor = editorOf(target);
  if (!editor) return;
  editor.form.querySelector(":popover-open")?.hidePopover();
  editor.form.inert = true;
  editor.showState(target === editor.form ? "Saving…" : "");
  xhr.addEventListener("loadend", () => {
    editor.form.inert = false;
    editor.showState("Not saved");
  });
});

addEventListener("beforeunload", (event) => {
  if ([...document.querySelectorAll(".editor")].some((form) => editors.get(form).isChanged)) event.preventDefault();
});
