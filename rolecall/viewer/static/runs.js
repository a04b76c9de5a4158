import { emptyNote, fill, h, longList } from "./dom.js";
import { badge, duration, money, number, when } from "./format.js";
import { go, link } from "./location.js";
import { fetchRuns } from "./source.js";

// The list of runs. With `versus`, choosing one compares it with that run.

export function runsScreen({ versus }) {
  let runs = [];
  const search = h("input", {
    type: "search",
    placeholder: "Search by task, answer, team, status or id",
    "aria-label": "Search the runs",
    oninput: () => go({ find: search.value }),
  });
  const list = longList(
    (run) => JSON.stringify(run),
    (run) => runRow(run, versus),
  );
  const nothing = h("div");
  const headings = h(
    "div.run-row.headings",
    { "aria-hidden": "true" },
    ["Status", "Run", "Started", "Time", "Tokens", "Cost"].map((text) => h("span", text)),
  );
  const node = h(
    "main.runs",
    h("div.toolbar", h("h1", versus ? `Compare ${versus} with…` : "Runs"), h("span.grow"), search),
    h("div.card", headings, list.node, nothing),
  );

  function update(at) {
    if (search.value !== (at.find ?? "")) search.value = at.find ?? "";
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (run) => {
      const text = [run.id, run.status, run.target, run.task, run.summary.answer, run.forked_from]
        .join(" ")
        .toLowerCase();
      return run.id !== versus && words.every((word) => text.includes(word));
    };
    const found = runs.filter(matches);
    list.update(found);
    fill(
      nothing,
      !found.length && emptyNote(runs.length ? "No run matches." : "This journal has no runs yet."),
    );
  }

  async function refresh() {
    runs = await fetchRuns();
    return true;
  }

  return { node, update, refresh, pause: 2000 };
}

function runRow(run, versus) {
  const { summary } = run;
  return h(
    "a.run-row",
    { href: link(versus ? { run: versus, versus: run.id } : { run: run.id }), "data-pick": run.id },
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
    ),
    h("span", when(run.started)),
    h("span", duration(summary.seconds ?? Math.max(0, run.updated - run.started))),
    h("span", number(summary.tokens)),
    h("span", money(summary.tokens ? summary.cost : null)),
  );
}
