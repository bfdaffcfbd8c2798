// Draws a Chart (see chart.rs), for the dashboard and for `timeline --html`. This script is appended to dom.js.
//
// Each episode, such as a Machine's start or deletion, gets its own bar, divided into its steps, with their lengths
// listed below. One shared time axis would not do, since a cluster works in bursts of seconds between pauses of hours.

const LANES_A_PAGE = 20;
/** The most episodes and events that are drawn in one lane (a Machine's row). The latest are kept. */
const [MOST_EPISODES, MOST_REMARKS] = [5, 200];
/** The sort order of lanes by their tone. Lanes that most need attention come first. */
const RANKS = { failed: 0, held: 1 };
/** The label for each kind of period without a running emulator. A step's length leaves such periods out. */
const PAUSES = { stopped: "stopped", unrecorded: "not recorded" };

/** The milliseconds of a Length (see clock.rs) at the time `now`. */
const measure = ({ milliseconds, growingSince }, now) => milliseconds + (growingSince ? Math.max(0, now - Date.parse(growingSince)) : 0);
const sum = (lengths) => lengths.reduce((total, length) => total + length, 0);

function readLane(lane) {
  const steps = lane.episodes.flatMap((episode) => episode.steps);
  // The filter also searches a step's name without its spaces, so that `NotReady` finds "Node not Ready".
  const ofStep = ({ name, causes = [] }) => [name, name.replaceAll(" ", ""), ...causes.map((cause) => cause.note)];
  const told = [...lane.episodes.map((it) => it.title), ...steps.flatMap(ofStep)];
  const names = [`machine/${lane.name}`, lane.host && `host/${lane.host}`, lane.node && `node/${lane.node}`];
  return {
    ...lane,
    // Among blocked Machines, those being deleted come first: that is rarer and more urgent than waiting for a host.
    rank: (RANKS[lane.tone] ?? 3) + (lane.tone === "held" && lane.state !== "Deleting" ? 1 : 0),
    changed: Date.parse(lane.remarks.at(-1)?.at ?? 0),
    words: [...names, lane.state, ...told].join(" ").toLowerCase(),
  };
}

export class Timeline {
  #root;
  #now;
  #endLabel;
  #chart;
  #words = [];
  #page = 0;
  /** The UIDs of the rows whose events the user has unfolded. They stay shown even if sorted onto another page. */
  #opened = new Set();

  /** `now` gives the time up to which a step that still lasts is drawn. */
  constructor(root, now, endLabel = dateAndClock(now())) {
    [this.#root, this.#now, this.#endLabel] = [root, now, endLabel];
    root.addEventListener("click", (event) => {
      const [turn, summary] = [event.target.closest("[data-turn]"), event.target.closest("summary")];
      if (turn?.ariaDisabled === "true") return;
      if (turn) {
        this.#page += Number(turn.dataset.turn);
        this.#opened.clear();
      } else if (summary) {
        event.preventDefault();
        if (!this.#opened.delete(summary.dataset.uid)) this.#opened.add(summary.dataset.uid);
      }
      if (turn || summary) this.draw();
    });
  }

  show(chart) {
    const lanes = chart.lanes.map(readLane).sort((a, b) => a.rank - b.rank || b.changed - a.changed);
    const firsts = [chart.cluster, ...lanes.map((lane) => lane.remarks)].filter((it) => it.length);
    const start = firsts.reduce((least, [first]) => Math.min(least, Date.parse(first.at)), this.#now());
    this.#chart = { ...chart, lanes, start };
    this.draw();
  }

  /** Shows `reason` in place of the chart. */
  excuse(reason) {
    this.#chart = undefined;
    update(this.#root, element("h2", {}, "Timeline"), element("p", { class: "empty" }, reason));
  }

  /** Keeps the lanes that have every word of `filter`. */
  narrow(filter) {
    this.#words = filter.toLowerCase().split(/\s+/);
    this.#page = 0;
    this.draw();
  }

  draw() {
    if (!this.#chart) return;
    const { lanes: all, cluster, truncatedAt, start } = this.#chart;
    const matching = all.filter((lane) => this.#words.every((word) => lane.words.includes(word)));
    this.#page = Math.max(0, Math.min(this.#page, Math.ceil(matching.length / LANES_A_PAGE) - 1));
    const [first, last] = [this.#page * LANES_A_PAGE, Math.min((this.#page + 1) * LANES_A_PAGE, matching.length)];
    const lanes = matching.filter((lane, place) => (first <= place && place < last) || this.#opened.has(lane.uid));
    const shared = { uid: "cluster", name: "Sets and faults", episodes: [], remarks: cluster };
    const limit = truncatedAt && ` The journal reached its size limit, and holds nothing from before ${truncatedAt}.`;
    update(
      this.#root,
      element("h2", {}, "Timeline", element("span", { class: "period" }, `${dateAndClock(start)} to ${this.#endLabel}, UTC`)),
      element("div", { class: "lanes" }, [shared, ...lanes].map((lane) => this.#lane(lane))),
      !lanes.length && element("p", { class: "empty" }, all.length ? "No Machine matches the filter." : "No Machine has changed."),
      element(
        "footer",
        {},
        element("span", {}, "A bar shows how the time was spent. Select a name for its events.", limit),
        matching.length > LANES_A_PAGE && drawPager(first, last, matching.length),
      ),
    );
  }

  #lane({ uid, name, host, state, tone, episodes, remarks }) {
    const isOpen = this.#opened.has(uid);
    const summary = element(
      "summary",
      { id: `lane-${uid}`, "data-uid": uid },
      element("span", { class: "label" }, name),
      state && element("span", { class: `state ${tone}` }, state),
      element("span", { class: "aside" }, host ? `host ${host}` : !state && counted(remarks.length, "event")),
    );
    const omitted = episodes.length - MOST_EPISODES;
    return element(
      "section",
      { id: `of-${uid}`, class: "lane", "data-state": state ?? "" },
      element("details", isOpen ? { open: "" } : {}, summary, isOpen && drawRemarks(remarks)),
      omitted > 0 && element("p", { class: "empty" }, `Its events include ${counted(omitted, "earlier episode")}.`),
      episodes.slice(-MOST_EPISODES).map((episode) => drawEpisode(episode, this.#now())),
    );
  }
}

/** Names the cause that lasted longest, any that lasted just as long, and any that the deadline overrode. */
function drawCauses({ causes = [] }, now) {
  const longest = Math.max(...causes.map((cause) => measure(cause.length, now)));
  const named = causes.filter((cause) => cause.isForced || measure(cause.length, now) === longest);
  return named.length > 0 && element("span", { class: "note" }, named.map((cause) => cause.note).join("; "));
}

function drawPauses({ pauses = [] }, now) {
  const told = Object.entries(PAUSES).flatMap(([kind, words]) => {
    const lengths = pauses.filter((pause) => pause.kind === kind).map((pause) => measure(pause.length, now));
    return lengths.length ? `${brief(sum(lengths))} ${words}` : [];
  });
  return told.length > 0 && element("span", { class: "paused" }, `not counted: ${told.join(", ")}`);
}

function drawEpisode({ title, steps }, now) {
  const lengths = steps.map((step) => measure(step.length, now));
  const total = sum(lengths);
  const longest = steps.length > 1 ? lengths.indexOf(Math.max(...lengths)) : -1;
  const soFar = (step) => (step.until ? "" : " so far");
  const classes = (step, place) => `${step.tone}${place === longest ? " longest" : ""}`;
  const drawShare = (step, place) => {
    const drawMark = ({ after }) => {
      const mark = element("span", { class: "pause" });
      mark.style.left = `${(100 * after) / (lengths[place] || 1)}%`;
      return mark;
    };
    const share = element("span", { class: `stretch ${classes(step, place)}` }, step.pauses?.map(drawMark));
    share.style.flexGrow = total ? lengths[place] / total : 1;
    return share;
  };
  const drawStep = (step, place) =>
    element(
      "li",
      { class: `step ${classes(step, place)}` },
      element("span", { class: "state" }, `${step.name} ${brief(lengths[place])}${soFar(step)}${place === longest ? " (longest)" : ""}`),
      drawCauses(step, now),
      drawPauses(step, now),
    );
  return element(
    "div",
    { class: "episode", "data-title": title },
    element("div", { class: "heading" }, element("b", {}, `${title} ${brief(total)}${soFar(steps.at(-1))}`), element("span", {}, clock(steps[0].from))),
    element("div", { class: "track" }, steps.map(drawShare)),
    element("ol", { class: "steps" }, steps.map(drawStep)),
  );
}

function drawPager(first, last, total) {
  // The buttons use `aria-disabled`, because the attribute `disabled` would make them lose the keyboard focus.
  const turn = (label, by, isPossible) =>
    element("button", { type: "button", id: `turn-${label}`, "data-turn": by, "aria-disabled": !isPossible }, label);
  const range = `${number(first + 1)}–${number(last)} of ${number(total)} Machines`;
  return element("span", { class: "pager" }, range, turn("Newer", -1, first > 0), turn("Older", 1, last < total));
}

function drawRemarks(remarks) {
  const [shown, omitted] = [remarks.slice(-MOST_REMARKS), remarks.length - MOST_REMARKS];
  const row = (...cells) => element("li", {}, cells.map((cell) => element("span", {}, cell)));
  const drawRemark = ({ at, object, message, ended }, place) =>
    row(
      clock(at, 12),
      place ? `+${brief(Date.parse(at) - Date.parse(shown[place - 1].at))}` : "",
      object,
      ended ? `${message} (after ${brief(ended.milliseconds)} ${ended.state})` : message,
    );
  const hint = [element("code", {}, "fauxmetal timeline"), ` has ${counted(omitted, "earlier event")}`];
  return element("ol", { class: "remarks" }, omitted > 0 && row("", "", "", hint), shown.map(drawRemark));
}
