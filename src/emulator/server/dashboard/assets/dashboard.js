// Polls the emulator and draws an Overview (see overview.rs). A hidden tab asks for nothing.

import { Timeline, duration, element, number, update } from "./timeline.js";

const POLL = 1000;
/** A request's timeout. It is well over the longest that the emulator's throttle delays an answer. */
const TIMEOUT = 30_000;
/** The health request's timeout. It is short, since the emulator answers it at once even when it is busy. */
const HEALTH_TIMEOUT = 4000;
const COPIED_FOR = 1500;

const byId = (id) => document.getElementById(id);
const filter = byId("filter");
/** How far the emulator's clock is ahead of ours. */
let skew = 0;
const now = () => Date.now() + skew;
const timeline = new Timeline(byId("timeline"), now, "now");
/** The command that was copied a moment ago. */
let copied;

const state = (tone, ...text) => element("span", { class: `state ${tone}` }, text);
const muted = (...text) => element("span", { class: "muted" }, text);
const nothing = (isFiltered, text) => element("p", { class: "empty" }, isFiltered ? "Nothing matches the filter." : text);
const moreNote = (more) => more > 0 && element("footer", {}, `${number(more)} more; the filter finds them.`);
const since = (time) => element("time", { datetime: time }, duration(now() - Date.parse(time)));
const until = (time) => element("time", { datetime: time }, duration(Date.parse(time) - now()));
const panel = (content) => element("section", { class: "panel" }, content);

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

function drawCommand(term, command, risk) {
  const copy = navigator.clipboard && element("button", { type: "button", "data-copy": command }, command === copied ? "Copied" : "Copy");
  return [
    element("dt", {}, term),
    element("dd", {}, risk && `risks ${risk}`, element("div", { class: "command" }, element("code", {}, command), copy)),
  ];
}

const drawLine = (word, ...text) => [element("dt", {}, word), element("dd", { class: word }, text)];

/** A time stands only beside the words that it is the time of. */
const age = (time) => time && muted(" · ", since(time));

function drawStep({ state: word, message, since: began, because = [] }) {
  return [drawLine(word, message, age(began)), ...because.map((cause) => drawLine("because", cause))].flat();
}

function drawAffected({ shown, more }) {
  return shown.length > 0 && drawLine("affects", shown.join(", "), more > 0 && ` and ${number(more)} more`);
}

function drawWait({ title, state: word, since: began, tone, alike, affected, why }) {
  const deadline = why.forcedAt && (Date.parse(why.forcedAt) <= now() ? "past its deadline" : ["forced in ", until(why.forcedAt)]);
  const isNext = (step) => step.state === "next";
  const later = why.later.map((step) => ({ ...step, state: "later" }));
  return element(
    "article",
    { id: `wait-${title.replace(" ", "-")}`, class: tone },
    element(
      "h3",
      {},
      title[0].toUpperCase() + title.slice(1),
      muted(word, age(began)),
      alike > 0 && element("span", { class: "alike" }, `and ${number(alike)} more like it`),
      deadline && element("span", { class: "deadline" }, deadline),
    ),
    element(
      "dl",
      {},
      [...why.steps.filter((step) => !isNext(step)), ...later, ...why.steps.filter(isNext)].map(drawStep),
      drawAffected(affected),
      why.cures.map((command) => drawCommand("release", command)),
      why.probes.map((command) => drawCommand("look", command)),
      why.overrides.map(({ command, risk }) => drawCommand("override", command, risk)),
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
      hasNotes && element("td", { class: "note" }, row.note),
    );
  const table = element(
    "table",
    { "aria-label": title },
    element("thead", {}, element("tr", {}, heads.map((head) => element("th", {}, head)))),
    element("tbody", {}, shown.map(drawRow)),
  );
  return [element("h2", {}, title), shown.length ? table : nothing(isFiltered, "There are none."), moreNote(more)];
}

let shown;

function draw() {
  if (!shown) return;
  const { cluster, tables, waits, faults, isFiltered } = shown;
  document.title = cluster ? `${cluster} · fauxmetal` : "fauxmetal";
  update(byId("cluster"), new Text(cluster ? `cluster ${cluster}` : ""));
  update(byId("counts"), tables.map((table) => panel(drawCounts(table))));
  update(byId("waits"), drawWaits({ ...waits, isFiltered }));
  update(byId("faults"), drawFaults({ ...faults, isFiltered }));
  update(byId("tables"), tables.map((table) => panel(drawTable({ ...table, isFiltered }))));
  timeline.draw();
}

/** Shows whether the page is live. `silent` names the server that does not answer, and is false if all is well. */
function showLink(silent) {
  byId("link").className = `state ${silent ? "failed" : "fine"}`;
  update(byId("link"), new Text(silent ? "out of date" : "live"));
  byId("outage").hidden = !silent;
  const said = new Text(`${silent} is unreachable, so this page is out of date. It keeps trying; `);
  update(byId("outage"), silent && [said, element("code", {}, "fauxmetal status"), new Text(" tells what is running.")]);
  document.body.classList.toggle("stale", Boolean(silent));
}

const ask = (path, headers, signal = AbortSignal.timeout(TIMEOUT)) => fetch(`dashboard/${path}`, { headers, signal });

async function refreshLink() {
  const health = await ask("health.json", {}, AbortSignal.timeout(HEALTH_TIMEOUT))
    .then((answer) => answer.json())
    .catch(() => undefined);
  showLink(health ? !health.apiServer && "The API server" : "The emulator");
}

/** Ends the request for the overview when the filter changes, so that the answer to an earlier filter is never drawn. */
let outdated;

async function refreshOverview() {
  const wanted = filter.value.trim();
  outdated = new AbortController();
  const signal = AbortSignal.any([outdated.signal, AbortSignal.timeout(TIMEOUT)]);
  const overview = await ask(`overview.json?${new URLSearchParams({ filter: wanted })}`, {}, signal)
    .then((answer) => (answer.ok ? answer.json() : undefined))
    .catch(() => undefined);
  if (!overview) return;
  skew = Date.parse(overview.now) - Date.now();
  shown = { ...overview, isFiltered: wanted !== "" };
  byId("attention").ariaBusy = false;
  draw();
}

let drawnVersion;

async function refreshTimeline() {
  // A failed request is ignored here, since `refreshLink` reports outages.
  const answer = await ask("timeline.json", drawnVersion ? { "If-None-Match": drawnVersion } : {}).catch(() => undefined);
  if (!answer || answer.status === 304) return;
  if (answer.ok) timeline.show(await answer.json());
  else timeline.excuse(`There is no timeline: ${await answer.text()}.`);
  drawnVersion = answer.headers.get("ETag");
}

/** Calls `refresh` repeatedly, one call at a time. Returns a function that skips the wait before the next call. */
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
poll(refreshLink);
setInterval(() => document.hidden || document.body.classList.contains("stale") || draw(), POLL);
byId("waits").addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  await navigator.clipboard.writeText(target.dataset.copy);
  const mark = (command) => {
    copied = command;
    draw();
  };
  mark(target.dataset.copy);
  setTimeout(mark, COPIED_FOR);
});
filter.addEventListener("input", () => {
  history.replaceState(null, "", filter.value ? `?${new URLSearchParams({ filter: filter.value })}` : location.pathname);
  timeline.narrow(filter.value);
  byId("attention").ariaBusy = true;
  outdated?.abort();
  hurry();
});
