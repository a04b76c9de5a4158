import { emptyNote, fill, h, patch } from "./dom.js";
import { badge, counted, duration, money, number, when } from "./format.js";
import { go, link, place } from "./location.js";
import { refreshSoon, searchRuns } from "./source.js";
import { pausedLine } from "./waits.js";

// The list of runs, with its search and filters. With `versus`, choosing one compares it with that run.

const RUNS_AT_ONCE = 100;
const PERIODS = [
  ["3600", "In the last hour"],
  ["86400", "In the last day"],
  ["604800", "In the last week"],
  ["2592000", "In the last 30 days"],
];
const FOUND_IN = { model_call: "prompt", model_result: "reply", run_finished: "ending" };

export function runsScreen({ versus }) {
  let [found, problem, asked, limit] = [null, "", "", RUNS_AT_ONCE];
  const search = h("input", {
    type: "search",
    placeholder: "Search all that was said and done",
    "aria-label": "Search the runs",
    oninput: () => go({ find: search.value }),
  });
  const filters = {
    status: filterSelect("status", "Status", "Any status"),
    target: filterSelect("target", "Target", "Any target"),
    within: filterSelect("within", "Started", "Any time"),
  };
  const [rows, tally, nothing] = [h("div"), h("span.tally", { "aria-live": "polite" }), h("div")];
  const more = h("button.more", { onclick: showMore }, "Show more");
  const headings = h(
    "div.run-row.headings",
    { "aria-hidden": "true" },
    ["Status", "Run", "Started", "Time", "Tokens", "Cost"].map((text) => h("span", text)),
  );
  const node = h(
    "main.runs",
    h(
      "div.toolbar",
      h("h1", versus ? `Compare ${versus} with…` : "Runs"),
      h("span.grow"),
      search,
      Object.values(filters).map((filter) => filter.node),
    ),
    h("div.toolbar.muted.search-help", tally, h("span.grow"), searchHelp()),
    h("div.card", headings, rows, more, nothing),
  );

  function query() {
    const { find = "", status = "", target = "", within = "0" } = place();
    return { find, status, target, within, limit, leave_out: versus ?? "" };
  }

  function showMore() {
    limit += RUNS_AT_ONCE;
    refreshSoon();
  }

  async function refresh() {
    asked = JSON.stringify(query());
    try {
      [found, problem] = [await searchRuns(query()), ""];
    } catch (error) {
      if (error.status !== 400) throw error;
      problem = error.message;
    }
    return true;
  }

  function update(at) {
    if (search.value !== (at.find ?? "")) search.value = at.find ?? "";
    const pairs = (names = []) => names.map((name) => [name, name]);
    filters.status.update(pairs(found?.statuses), at.status);
    filters.target.update(pairs(found?.targets), at.target);
    filters.within.update(PERIODS, at.within);
    if (asked !== JSON.stringify(query())) return refreshSoon();
    const runs = problem ? [] : found.runs.map((run) => ({ ...run, paused: pausedLine(run, found.now) }));
    patch(
      rows,
      runs,
      (run) => JSON.stringify(run),
      (run) => runRow(run, versus),
    );
    more.hidden = Boolean(problem) || runs.length >= found.matched;
    fill(tally, !problem && tallyText(found));
    fill(nothing, problem ? emptyNote(problem) : notesOn(found));
  }

  return { node, update, refresh, pause: () => (found?.unread ? 0 : 2000) };
}

function filterSelect(name, label, anyText) {
  const node = h("select", { "aria-label": label, onchange: () => go({ [name]: node.value }) });

  function update(choices, chosen = "") {
    const all = new Map([["", anyText], ...choices]);
    if (!all.has(chosen)) all.set(chosen, chosen);
    patch(
      node,
      [...all],
      ([value]) => value,
      ([value, text]) => h("option", { value }, text),
    );
    node.value = chosen;
  }

  return { node, update };
}

function searchHelp() {
  const terms = [
    '"a phrase"',
    "role:",
    "tool:",
    "model:",
    "session:",
    "has:error",
    "has:retry",
    "has:question",
  ];
  return h(
    "span",
    terms.map((term) => [h("code", term), " "]),
  );
}

function tallyText({ matched, total, unread }) {
  const share = matched === total ? counted(total, "run") : `${number(matched)} of ${counted(total, "run")}`;
  return unread ? `${share} so far. Reading ${number(unread)} more…` : share;
}

function notesOn({ matched, total, unread, unreadable }) {
  return [
    !matched && !unread && emptyNote(total ? "No run matches." : "This journal has no runs yet."),
    unreadable.length > 0 &&
      emptyNote(`${counted(unreadable.length, "run")} could not be searched. ${unreadable[0]}`),
  ];
}

function runRow(run, versus) {
  const { summary, hit, paused } = run;
  const to = versus ? { run: versus, versus: run.id } : { run: run.id, event: hit?.seq };
  return h(
    "a.run-row",
    { href: link(to), "data-pick": run.id },
    h("span", badge(run.status)),
    h(
      "span.run-name",
      h("span.gist", h("b", run.target), " ", run.task),
      h(
        "span.gist.muted",
        h("code", run.id),
        run.forked_from && ` · fork of ${run.forked_from}`,
        summary.answer && ` · ${summary.answer}`,
      ),
      paused && h("span.gist.paused-for", { title: paused }, paused),
      hit && hitLine(hit),
    ),
    h("span", when(run.started)),
    h("span", duration(summary.seconds ?? Math.max(0, run.updated - run.started))),
    h("span", number(summary.tokens)),
    h("span", money(summary.tokens ? summary.cost : null)),
  );
}

function hitLine({ kind, role, before, found, after }) {
  const where = [role, FOUND_IN[kind] ?? kind.replaceAll("_", " ")].filter(Boolean).join(" · ");
  return h("span.gist.hit", h("span.label", where), " ", before, h("mark", found), after);
}
