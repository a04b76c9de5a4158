import { copyButton } from "./blocks.js";
import { fill, h, patch, show } from "./dom.js";
import { badge, usageFigures, when } from "./format.js";
import { graphView } from "./graph.js";
import { inspect } from "./inspector.js";
import { lanesView } from "./lanes.js";
import { momentFor, narrowed, realSeq } from "./lens.js";
import { readRun, workOf } from "./model.js";
import { go, link, place } from "./location.js";
import { questionList } from "./questions.js";
import { findingsView, rolesView } from "./reports.js";
import { Feed, exported } from "./source.js";
import { resumeBar } from "./steering.js";
import { timelineView } from "./timeline.js";

// One run: its heading, its questions, a view, and the inspector.

const TABS = new Map([
  ["conversation", ["Conversation", lanesView]],
  ["timeline", ["Timeline", timelineView]],
  ["plan", ["Plan", graphView]],
  ["roles", ["Roles", rolesView]],
  ["diagnosis", ["Diagnosis", findingsView]],
]);

export function runScreen(at) {
  const feed = new Feed(exported?.info.id ?? at.run);
  let [whole, run, lens, view, tab, chosen] = [];
  const [heading, questions, resuming] = [h("div"), questionList(), resumeBar()];
  const steering = h("div");
  const [pane, panel] = [h("main.pane"), h("aside.panel", { "aria-label": "Details" })];
  const tabs = [...TABS].map(([name, [label]], index) =>
    h("button", { "data-key": index + 1, name, onclick: () => go({ tab: name }) }, label),
  );
  const who = h("select", { id: "as", onchange: () => seeThrough(who.value) });
  const moment = h("input", {
    id: "moment",
    type: "range",
    min: 0,
    oninput: () => go({ at: moment.value === moment.max ? null : moment.value }),
  });
  const [momentText, banner] = [h("span.moment", { "aria-hidden": "true" }), h("div.lens")];
  const lenses = h(
    "div.lenses",
    h("label", { for: "as" }, "See as"),
    who,
    h("label", { for: "moment" }, "Up to"),
    moment,
    momentText,
  );
  const node = h(
    "div.run",
    heading,
    questions.node,
    steering,
    h("div.tabs", h("nav", { "aria-label": "Views" }, tabs), lenses),
    banner,
    h("div.split", pane, panel),
  );

  async function refresh() {
    if (!(await feed.refresh())) return false;
    [whole, lens] = [readRun(feed), null];
    document.title = `${feed.info.target} ${feed.id} · rolecall`;
    patch(
      who,
      ["", ...whole.roles],
      (role) => role,
      (role) => h("option", { value: role }, role || "everyone"),
    );
    return true;
  }

  /** Each role numbers its events in its own way, so the moment is translated, and the choice is dropped. */
  function seeThrough(role) {
    const { at } = place();
    const until = /^\d+$/.test(at) ? momentFor(whole, role, realSeq(run, Number(at))) : null;
    go({ as: role, at: until, event: null, graph: null });
  }

  function look(at) {
    const [role, until] = [
      whole.profiles.has(at.as) ? at.as : "",
      /^\d+$/.test(at.at) ? Number(at.at) : null,
    ];
    if (lens === `${until} ${role}`) return;
    [lens, run] = [`${until} ${role}`, narrowed(whole, role, until)];
    moment.max = role ? narrowed(whole, role).events.length : feed.next - 1;
    [who.value, moment.value] = [role, until ?? moment.max];
    fill(momentText, until == null ? "the end" : `#${until}`);
    const what = role
      ? ["Only what ", h("b", role), " did or was given, in its own numbers and time"]
      : "The run";
    fill(
      banner,
      run !== whole && [
        h("span", what, until == null ? "." : `, up to event #${until}.`),
        h(
          "button.quiet",
          { onclick: () => go({ as: null, at: null, event: role ? null : place().event, graph: null }) },
          "Show everything",
        ),
      ],
    );
    show(heading, `${feed.version} ${lens}`, () => (role ? roleHeading(run) : runHeading(whole)));
    questions.update(whole, run);
    resuming.update(whole);
    show(steering, !role, () => (role ? h("div") : resuming.node));
  }

  function update(at) {
    look(at);
    const wanted = TABS.has(at.tab) ? at.tab : "conversation";
    if (tab !== wanted) {
      [tab, view, chosen] = [wanted, TABS.get(wanted)[1](), null];
      fill(pane, view.node).scrollTo(0, 0);
    }
    for (const button of tabs) button.setAttribute("aria-current", button.name === tab);
    panel.hidden = at.event == null && !at.role;
    view.update(run, at);
    // What is open in the inspector stays as it is while the run goes on elsewhere.
    const event = run.bySeq.get(Number(at.event));
    const work = event && workOf(run, event);
    const version = event
      ? [work?.events.length, work?.end?.seq, run.spanOf.get(event)?.end?.seq, run.live]
      : feed.version;
    if (!panel.hidden)
      show(panel, JSON.stringify([lens, at.event, at.role, version]), () => inspect(run, at));
    mark(at.event);
  }

  /** The chosen item is the one that Tab stops at; the arrow keys reach the others. */
  function mark(seq) {
    const items = [...pane.querySelectorAll("[data-pick]")];
    const current = items.find((item) => item.dataset.pick === seq);
    for (const item of pane.querySelectorAll("[aria-current]")) item.removeAttribute("aria-current");
    for (const item of pane.querySelectorAll("[data-pick][tabindex='0']")) item.tabIndex = -1;
    (current ?? items[0])?.setAttribute("tabindex", 0);
    current?.setAttribute("aria-current", "true");
    const nearest =
      current ?? items.find((item) => item.matches(".lane-row") && Number(item.dataset.pick) > seq);
    if (seq !== chosen) nearest?.scrollIntoView({ block: "nearest", inline: "nearest" });
    chosen = seq;
  }

  return { node, refresh, update, pause: () => 500 };
}

/** The run's task, status, start and totals would each tell a role something of the others. */
function roleHeading({ feed: { info }, usage, as }) {
  return h(
    "div.heading",
    h(
      "div.about",
      h("div.byline", h("h1", info.target)),
      h("div.byline.muted", h("code", info.id), `as ${as}`),
    ),
    usageFigures(usage),
  );
}

function runHeading({ feed: { info }, usage }) {
  const parent = info.forked_from;
  const comparisons = !exported && [
    parent && h("a", { href: link({ run: parent, versus: info.id }) }, "Compare with its parent"),
    h("a", { href: link({ versus: info.id }) }, "Compare with…"),
  ];
  return h(
    "div.heading",
    h(
      "div.about",
      h("div.byline", h("h1", info.target), badge(info.status), h("span.gist", info.task)),
      h(
        "div.byline.muted",
        h("span", h("code", info.id), copyButton(info.id, "Copy the run's id")),
        h("span", when(info.started)),
        parent && h("span", `fork of ${parent} at #${info.at}`),
        comparisons,
        !exported &&
          info.session &&
          h("a", { href: link({ find: `session:"${info.session}"` }) }, "Its session"),
      ),
    ),
    usageFigures(usage),
  );
}
