// Starts the page that `timeline --html` writes. This script is appended to timeline.js.

const [cluster, chart, end] = JSON.parse(document.getElementById("data").textContent);
const filter = document.getElementById("filter");
const timeline = new Timeline(document.getElementById("timeline"), () => Date.parse(end));

document.title = `${cluster} · fauxmetal timeline`;
document.getElementById("cluster").textContent = `cluster ${cluster}`;
filter.addEventListener("input", () => timeline.narrow(filter.value));
timeline.show(chart);
