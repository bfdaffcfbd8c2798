// Polls the emulator and draws an Overview (see overview.rs). A hidden tab asks for nothing.

import { Timeline, duration, element, number } from "./timeline.js";

const POLL = 1000;
/** Well over the longest pause that the emulator takes between answers. */
const PATIENCE = 30_000;

const byId = (id) => document.getElementById(id);
const filter = byId("filter");
const timeline = new Timeline(byId("timeline"), "now");
/** How far the emulator's clock is ahead of ours. */
let skew = 0;

const drawnFrom = new WeakMap();

/** Draws only what has changed, so that a selection or a focused button lasts. */
function update(node, data, draw) {
  const source = JSON.stringify(data);
  if (drawnFrom.get(node) === source) return;
  drawnFrom.set(node, source);
  node.replaceChildren(...draw(data).flat().filter(Boolean));
}

/** Keeps one child for each item, and updates each apart. */
function updateEach(parent, items, draw) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  while (parent.children.length < items.length) parent.append(element("section", { class: "panel" }));
  items.forEach((item, index) => update(parent.children[index], item, draw));
}

const state = (tone, ...text) => element("span", { class: `state ${tone}` }, text);
const muted = (...text) => element("span", { class: "muted" }, text);
const nothing = (isFiltered, text) => element("p", { class: "empty" }, isFiltered ? "Nothing matches the filter." : text);
const moreNote = (more) => more > 0 && element("footer", {}, `${number(more)} more; the filter finds them.`);
const since = (time) => element("time", { datetime: time, class: "since" });
const until = (time) => element("time", { datetime: time, class: "until" });

function tick() {
  for (const time of document.querySelectorAll("time")) {
    const ahead = Date.parse(time.dateTime) - Date.now() - skew;
    time.textContent = duration(time.className === "until" ? ahead : -ahead);
  }
}

function drawCounts({ title, counts }) {
  const share = ({ tone, count }) => {
    const part = element("span", { class: tone });
    part.style.flexGrow = count;
    return part;
  };
  const total = counts.reduce((sum, { count }) => sum + count, 0);
  return [
    element("h2", {}, title, element("strong", {}, number(total))),
    element("div", { class: "shares" }, counts.map(share)),
    counts.map((it) => element("div", { class: "count" }, state(it.tone, it.state), number(it.count))),
  ];
}

function drawCommand(command) {
  const copy = navigator.clipboard && element("button", { type: "button" }, "Copy");
  copy?.addEventListener("click", async () => {
    await navigator.clipboard.writeText(command);
    copy.textContent = "Copied";
  });
  return element("dd", { class: "command" }, element("code", {}, command), copy);
}

function drawWait({ state: word, tone, alike, why, isOverdue }) {
  const deadline = isOverdue ? "past its deadline" : ["forced in ", until(why.forcedAt)];
  return element(
    "article",
    { class: tone },
    element(
      "h3",
      {},
      `${why.kind} ${why.name}`,
      muted(word, ...(why.since ? [" · ", since(why.since)] : [])),
      alike > 0 && element("span", { class: "alike" }, `and ${number(alike)} more like it`),
      why.forcedAt && element("span", { class: "deadline" }, deadline),
    ),
    element(
      "dl",
      {},
      why.steps.flatMap((step) => [element("dt", {}, step.state), element("dd", { class: step.state }, step.message)]),
      why.release && [element("dt", {}, "release"), drawCommand(why.release)],
    ),
  );
}

function drawWaits({ shown, more, isFiltered }) {
  const waits = shown.length || more ? shown.map(drawWait) : nothing(isFiltered, "Nothing is waiting.");
  return [element("h2", {}, "Waiting"), waits, moreNote(more)];
}

function drawFault({ name, type, target, endsAt, endsAtBoot }) {
  const end = endsAt
    ? ["in ", until(endsAt), endsAtBoot && ", or at the next boot"]
    : [endsAtBoot ? "at the next boot" : "when cleared"];
  return element(
    "article",
    { class: "failed" },
    element("h3", {}, type, muted(target)),
    element("div", {}, "ends ", end),
    element("div", { class: "muted" }, name),
  );
}

function drawFaults({ shown, more, isFiltered }) {
  const faults = shown.length ? shown.map(drawFault) : nothing(isFiltered, "No fault is active.");
  return [element("h2", {}, "Faults"), faults, moreNote(more)];
}

function drawTable({ title, columns, rows: { shown, more }, isFiltered }) {
  const hasNotes = shown.some((row) => row.note);
  const heads = ["Name", "State", ...columns, ...(hasNotes ? ["Reason"] : [])];
  const drawRow = (row) =>
    element(
      "tr",
      {},
      [row.name, state(row.tone, row.state), ...row.cells].map((cell) => element("td", {}, cell)),
      hasNotes && element("td", { class: "note", title: row.note }, row.note),
    );
  const table = element(
    "table",
    { "aria-label": title },
    element("thead", {}, element("tr", {}, heads.map((head) => element("th", {}, head)))),
    element("tbody", {}, shown.map(drawRow)),
  );
  return [element("h2", {}, title), shown.length ? table : nothing(isFiltered, "There are none."), moreNote(more)];
}

function draw({ now, cluster, tables, waits, faults }, isFiltered) {
  skew = Date.parse(now) - Date.now();
  document.title = cluster ? `${cluster} · fauxmetal` : "fauxmetal";
  byId("cluster").textContent = cluster ? `cluster ${cluster}` : "";
  for (const wait of waits.shown) {
    // It tells the time, and so would differ in every answer.
    delete wait.why.summary;
    wait.isOverdue = Date.parse(wait.why.forcedAt) <= Date.parse(now);
  }
  updateEach(byId("counts"), tables.map(({ title, counts }) => ({ title, counts })), drawCounts);
  update(byId("waits"), { ...waits, isFiltered }, drawWaits);
  update(byId("faults"), { ...faults, isFiltered }, drawFaults);
  updateEach(byId("tables"), tables.map(({ title, columns, rows }) => ({ title, columns, rows, isFiltered })), drawTable);
  tick();
}

function showLink(isLive) {
  if (byId("link").textContent === (isLive ? "live" : "unreachable")) return;
  byId("link").textContent = isLive ? "live" : "unreachable";
  byId("link").className = `state ${isLive ? "fine" : "failed"}`;
  byId("outage").hidden = isLive;
  byId("outage").textContent = isLive
    ? ""
    : "The emulator is unreachable, so this page is out of date. It keeps trying; `fauxmetal status` tells what is running.";
  document.body.classList.toggle("stale", !isLive);
}

const ask = (path, headers) => fetch(`dashboard/${path}`, { headers, signal: AbortSignal.timeout(PATIENCE) });

async function refreshOverview() {
  const wanted = filter.value.trim();
  const overview = await ask(`overview.json?${new URLSearchParams({ filter: wanted })}`)
    .then((answer) => (answer.ok ? answer.json() : undefined))
    .catch(() => undefined);
  showLink(Boolean(overview));
  if (overview) draw(overview, wanted !== "");
}

let drawnVersion;

async function refreshTimeline() {
  // An outage is the overview's to report.
  const answer = await ask("timeline.json", drawnVersion ? { "If-None-Match": drawnVersion } : {}).catch(() => undefined);
  if (!answer || answer.status === 304) return;
  if (answer.ok) timeline.show(await answer.json());
  else timeline.excuse(`There is no timeline: ${await answer.text()}.`);
  drawnVersion = answer.headers.get("ETag");
}

/** Repeats `refresh`, never two at once. Returns a function that brings the next one forward. */
function poll(refresh) {
  let wake;
  (async () => {
    for (;;) {
      const woken = new Promise((resolve) => (wake = resolve));
      if (!document.hidden) await refresh().catch(reportError);
      await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, POLL))]);
    }
  })();
  return () => wake();
}

// The filter is kept in the URL, so that it survives a reload and can be passed on.
filter.value = new URLSearchParams(location.search).get("filter") ?? "";
timeline.excuse("Reading the journal…");
timeline.narrow(filter.value);
const hurry = poll(refreshOverview);
poll(refreshTimeline);
setInterval(() => document.body.classList.contains("stale") || tick(), 500);
filter.addEventListener("input", () => {
  history.replaceState(null, "", filter.value ? `?${new URLSearchParams({ filter: filter.value })}` : location.pathname);
  timeline.narrow(filter.value);
  hurry();
});
