// Selecting words in a translation that is being corrected fills in the field beneath it.
document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  if (selection.isCollapsed) return;
  const range = selection.getRangeAt(0);
  const text = range.startContainer.parentElement?.closest(".selectable");
  if (!text) return;
  const [before, through] = [document.createRange(), document.createRange()];
  before.selectNodeContents(text);
  before.setEnd(range.startContainer, range.startOffset);
  through.selectNodeContents(text);
  if (text.contains(range.endContainer)) through.setEnd(range.endContainer, range.endOffset);
  const { words, start } = text.closest("form").elements;
  words.value = through.toString().slice(before.toString().length);
  start.value = [...before.toString()].length; // the server counts code points
});

document.addEventListener("input", ({ target }) => {
  if (target.name === "words") target.form.elements.start.value = "";
  if (target.name === "severity") target.form.requestSubmit();
});
