// Draws the curves of all the compared runs together.
import { Curves } from "./curves.js";

new Curves(JSON.parse(document.getElementById("trained-runs").textContent).map((run) => run.id)).load();
