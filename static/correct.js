// Selecting words in a translation that is being corrected fills in the field beneath it.
document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  if (selection.isCollapsed) return;
  const range = selection.getRangeAt(0);
  const text = range.startContainer.parentElement?.closest(".selectable");
  if (!text) return;
  const toSelectionStart = document.createRange();
  toSelectionStart.selectNodeContents(text);
  toSelectionStart.setEnd(range.startContainer, range.startOffset);
  const toSelectionEnd = document.createRange();
  toSelectionEnd.selectNodeContents(text);
  if (text.contains(range.endContainer)) toSelectionEnd.setEnd(range.endContainer, range.endOffset);
  const { words, start } = text.closest("form").elements;
  words.value = toSelectionEnd.toString().slice(toSelectionStart.toString().length);
  start.value = [...toSelectionStart.toString()].length; // the server counts code points
});

document.addEventListener("input", ({ target }) => {
  if (target.name === "words") target.form.elements.start.value = "";
  if (target.name === "severity") target.form.requestSubmit();
});
