// Each method has its own options, so choosing one asks the server for its form.
document.getElementById("id_method").addEventListener("change", (event) => event.target.form.submit());
document.querySelector("[aria-invalid]")?.focus();
