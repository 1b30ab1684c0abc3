// Keeps the fields inside `data-in-address` in the page's address, so that they survive a reload and Back.
document.addEventListener("input", ({ target }) => {
  const group = target.closest("[data-in-address]");
  if (!group) return;
  const url = new URL(location.href);
  for (const field of group.querySelectorAll("[name]:not([type=hidden])")) url.searchParams.set(field.name, field.value);
  history.replaceState(history.state, "", url);
});

// A search would replace the whole query, so it is given those fields too.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters") || target.method !== "get") return;
  const query = new URLSearchParams(location.search);
  for (const { name } of document.querySelectorAll("[data-in-address] [name]")) {
    if (query.has(name)) formData.set(name, query.get(name));
  }
});
