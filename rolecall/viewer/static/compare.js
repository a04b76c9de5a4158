import { attachmentLine, markedChanges } from "./diff.js";
import { emptyNote, fill, h, longList } from "./dom.js";
import { badge, counted, number, usageFigures } from "./format.js";
import { describeEvent } from "./labels.js";
import { eventLine, messageCard } from "./lanes.js";
import { go, link } from "./location.js";
import { lastRunEvent, readRun } from "./model.js";
import { pairedCalls, promptRow } from "./prompts.js";
import { Feed } from "./source.js";

// Two runs side by side, from where they part.

const SAME_LENGTH = 2; // seconds by which two waits may differ

export function compareScreen(at) {
  const feeds = [new Feed(at.run), new Feed(at.versus)];
  const views = { story: storyComparison(), prompts: promptComparison() };
  const tabs = Object.keys(views).map((name, index) =>
    h("button", { name, "data-key": index + 1, onclick: () => go({ tab: name }) }),
  );
  const heads = h("div.sides");
  const node = h(
    "main.compare",
    h("div.toolbar", h("h1", "Compare"), h("span.grow"), h("div.segments", tabs)),
    heads,
    Object.values(views).map((view) => view.node),
  );

  async function refresh() {
    if (!(await Promise.all(feeds.map((feed) => feed.refresh()))).includes(true)) return false;
    const runs = feeds.map(readRun);
    fill(heads, runs.map(sideHead));
    for (const tab of tabs) fill(tab, views[tab.name].update(runs));
    return true;
  }

  function update({ tab: chosen }) {
    for (const tab of tabs) {
      const isChosen = tab.name === (chosen === "prompts" ? chosen : "story");
      tab.setAttribute("aria-pressed", isChosen);
      views[tab.name].node.hidden = !isChosen;
    }
  }

  return { node, refresh, update, pause: () => 1000 };
}

/** Its `update` gives the title of its tab, as does that of the next. */
function storyComparison() {
  const shared = h("div.shared");
  const keyOf = (item) => `${item.event.seq} ${item.alike} ${item.other?.event.seq}`;
  const lists = ["before", "after"].map((side) => longList(keyOf, (item) => comparedRow(item, side)));
  const columns = h(
    "div.sides.parted",
    lists.map((list) => list.node),
  );

  function update(runs) {
    const stories = runs.map(storyOf);
    pairUp(...stories);
    const parts = stories.map((story) =>
      story.every((item) => item.alike) ? story.length : story.findIndex((item) => !item.alike),
    );
    const common = stories[0].slice(0, Math.min(...parts));
    const rests = stories.map((story, side) => story.slice(parts[side]));
    fill(
      shared,
      common.length > 0 && [
        h("h2", `The same for ${counted(common.length, "step")}, ending with`),
        common.slice(-2).map((item) => comparedRow(item)),
      ],
      rests.some((rest) => rest.length)
        ? h("h2.parting", "Here they part")
        : emptyNote("The two runs said and did the same."),
    );
    lists.forEach((list, side) => list.update(rests[side]));
    return "Said and done";
  }

  return { node: h("div.comparison", shared, columns), update };
}

function promptComparison() {
  let first;
  const keyOf = ({ key, sides }) => JSON.stringify([key, sides.map((side) => side?.span.until.seq)]);
  const list = longList(keyOf, (pair) => promptRow(pair, pair === first));
  const note = h("p.muted");

  function update(runs) {
    const pairs = pairedCalls(runs);
    const differing = pairs.filter((pair) => !pair.alike);
    [first] = differing;
    list.update(differing);
    const legend = [
      " Text ",
      h("del", "only on the left"),
      " and ",
      h("ins", "only on the right"),
      " is marked.",
    ];
    fill(
      note,
      `${number(pairs.length - differing.length)} of ${counted(pairs.length, "model call")} had the same request.`,
      first && h("span.changes-in", legend),
    );
    return first ? `Prompts · ${number(differing.length)} not alike` : "Prompts";
  }

  return { node: h("div.comparison", note, list.node), update };
}

/** What was said and done. A pause and its resume change nothing in that. */
function storyOf(run) {
  const end = lastRunEvent(run);
  const begun = new Set();
  const tells = (event) => {
    if (["question", "wait"].includes(event.kind)) return !begun.has(event.key) && begun.add(event.key);
    return !event.kind.startsWith("run_") || (event === end && end.kind === "run_finished");
  };
  return run.events
    .filter(tells)
    .map((event) => ({ run, event, words: describeEvent(event), alike: false }))
    .filter((item) => item.words)
    .map((item) => ({ ...item, text: comparedText(item) }));
}

/** An item's text, with lines for what else can make two messages differ. */
function comparedText({ event, words }) {
  const { images = [], files = [], send_to: names } = event.kind === "message" ? event.data.message : {};
  const attached = [images, files].flat().filter((url) => typeof url === "string");
  return [words.text, ...attached.map(attachmentLine), ...(names ? [`[to ${names.join(", ")}]`] : [])].join(
    "\n",
  );
}

/** Items are matched by their place in the run, since concurrent work is recorded in no fixed order. */
function pairUp(left, right) {
  const placeOf = ({ event }) => JSON.stringify([event.key, event.role, event.kind]);
  const others = Map.groupBy(right, placeOf);
  for (const item of left) {
    const other = others.get(placeOf(item))?.shift();
    if (!other) continue;
    [item.other, other.other] = [other, item];
    item.alike = other.alike = isAlike(item, other);
  }
}

/** Two waits of the same length are alike, although they began, and so end, at different times. */
function isAlike(one, other) {
  if (one.text === other.text && one.words.label === other.words.label) return true;
  const [a, b] = [one.event, other.event];
  if (a.kind !== "wait" || a.data.signal !== b.data.signal || !a.data.due || !b.data.due) return false;
  return Math.abs(a.data.due - a.time - (b.data.due - b.time)) < SAME_LENGTH;
}

function sideHead({ feed: { info }, usage }) {
  return h(
    "section.card.side",
    h(
      "div.byline",
      h("a", { href: link({ run: info.id }) }, h("b", info.target), " ", h("code", info.id)),
      badge(info.status),
      info.forked_from && h("span.muted", `fork of ${info.forked_from} at #${info.at}`),
    ),
    usageFigures(usage),
  );
}

/** `side` says whether the item is of the run on the left, "before", or on the right, "after". */
function comparedRow({ run, event, words, text, alike, other }, side) {
  const texts = side === "before" ? [text, other?.text] : [other?.text, text];
  const changes = other && !alike ? markedChanges(...texts, side) : null;
  const body =
    event.kind === "message" ? messageCard(run, event, changes) : eventLine(run, event, words, changes);
  return h(
    `a.compared${alike ? "" : ".differs"}`,
    { href: link({ run: run.feed.id, event: event.seq }), "data-pick": event.seq },
    body,
  );
}
