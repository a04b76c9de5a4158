import { emptyNote, fill, h, longList } from "./dom.js";
import { badge, counted, usageFigures } from "./format.js";
import { eventLine, messageCard } from "./lanes.js";
import { readRun } from "./model.js";
import { link } from "./location.js";
import { Feed } from "./source.js";
import { describeEvent } from "./labels.js";

// Two runs side by side, from where they part.

export function compareScreen(at) {
  const feeds = [new Feed(at.run), new Feed(at.versus)];
  const [heads, shared] = [h("div.sides"), h("div.shared")];
  const lists = feeds.map(() => longList((item) => `${item.event.seq} ${item.alike}`, comparedRow));
  const node = h(
    "main.compare",
    h("h1", "Compare"),
    heads,
    shared,
    h(
      "div.sides.parted",
      lists.map((list) => list.node),
    ),
  );

  async function refresh() {
    if (!(await Promise.all(feeds.map((feed) => feed.refresh()))).includes(true)) return false;
    const runs = feeds.map(readRun);
    const stories = runs.map(storyOf);
    markAlike(...stories);
    const parts = stories.map((story) =>
      story.every((item) => item.alike) ? story.length : story.findIndex((item) => !item.alike),
    );
    const common = stories[0].slice(0, Math.min(...parts));
    const rests = stories.map((story, side) => story.slice(parts[side]));
    fill(heads, runs.map(sideHead));
    fill(
      shared,
      common.length > 0 && [
        h("h2", `The same for ${counted(common.length, "step")}, ending with`),
        common.slice(-2).map(comparedRow),
      ],
      rests.some((rest) => rest.length)
        ? h("h2.parting", "Here they part")
        : emptyNote("The two runs said and did the same."),
    );
    lists.forEach((list, side) => list.update(rests[side]));
    return true;
  }

  return { node, refresh, update() {}, pause: 1000 };
}

/** What was said and done. A pause and its resume change nothing in that. */
function storyOf(run) {
  const end = run.events.findLast((event) => event.kind.startsWith("run_"));
  const questions = new Set();
  const tells = (event) => {
    if (event.kind === "question") return !questions.has(event.key) && questions.add(event.key);
    return !event.kind.startsWith("run_") || (event === end && end.kind === "run_finished");
  };
  return run.events
    .filter(tells)
    .map((event) => ({ run, event, words: describeEvent(event), alike: false }))
    .filter((item) => item.words);
}

/** Items are matched by their place in the run, since concurrent work is recorded in no fixed order. */
function markAlike(left, right) {
  const signature = ({ event, words }) =>
    JSON.stringify([event.key, event.role, words.label, words.text, event.data.message?.send_to]);
  const others = new Map(right.map((item) => [signature(item), item]));
  for (const item of left) {
    const twin = others.get(signature(item));
    if (twin) item.alike = twin.alike = true;
  }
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

function comparedRow({ run, event, words, alike }) {
  const body = event.kind === "message" ? messageCard(run, event) : eventLine(run, event, words);
  return h(
    `a.compared${alike ? "" : ".differs"}`,
    { href: link({ run: run.feed.id, event: event.seq }), "data-pick": event.seq },
    body,
  );
}
