// Keeps each slider and its number field equal. The field starts empty, so a rater must choose a score.
document.addEventListener("input", ({ target }) => {
  const other = target.type === "range" ? target.nextElementSibling : target.previousElementSibling;
  other.value = target.value;
});
