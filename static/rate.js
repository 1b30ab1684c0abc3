// A slider and its number follow each other. The number starts empty, so no score is given unseen.
document.addEventListener("input", ({ target }) => {
  const other = target.type === "range" ? target.nextElementSibling : target.previousElementSibling;
  other.value = target.value;
});
