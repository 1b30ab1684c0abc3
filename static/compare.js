import { Curves } from "./curves.js";

new Curves(JSON.parse(document.getElementById("trained").textContent).map((run) => run.id)).load();
