import { codeBlock, copyButton } from "./blocks.js";
import { fill, h, patch } from "./dom.js";
import { badge, callText, counted, duration, number, roleName, senderName, shorten } from "./format.js";
import { describeEvent } from "./labels.js";
import { eventLine } from "./lanes.js";
import { link } from "./location.js";
import { isUnder, isWork, readRun, stateOf } from "./model.js";
import { questionCard } from "./questions.js";
import { Feed, refreshSoon } from "./source.js";
import { resumeBar } from "./steering.js";

// One turn of a chat, which is one run. What happens is only ever added below, so its cards hold still.

const ONE_LINE_KINDS = ["wait", "error", "cut_short", "timed_out", "model_retry", "model_fallback"];
export const isUnderWay = (info) => info.status === "running" || info.status === "queued";

export function chatTurn(id) {
  const [feed, cards, bar] = [new Feed(id), new Map(), resumeBar()];
  let [info, run, fetchedAt] = [];
  const [story, writing, footer] = [h("div.story"), h("div.story"), h("div.turn-foot")];
  const node = h("article.chat-turn", story, writing, bar.node, footer);

  /** `listed` is the run as the list of turns has it. A finished one is read only once. */
  async function refresh(listed, isLast) {
    bar.node.hidden = !isLast; // a later turn has closed this one for good
    const stamp = `${listed.status} ${listed.events}`;
    if (listed.events && (isLast || stamp !== fetchedAt) && (await feed.refresh())) run = readRun(feed);
    [info, fetchedAt] = [run ? feed.info : listed, stamp];
  }

  /** Returns whether a question has just come. */
  function draw(drafts) {
    const known = cards.size;
    patch(
      story,
      run ? itemsOf(run) : [{ key: "task", draw: () => bubble("mine", null, info.task) }],
      (item) => item.key,
      (item) => item.draw(),
    );
    for (const card of cards.values()) card.update(run);
    fill(writing, run && isUnderWay(info) && drafts.filter(isUnfinished).map(draftBubble));
    if (run) bar.update(run);
    patch(
      footer,
      [info],
      ({ status, events }) => `${status} ${events}`,
      () => turnFooter(info, run),
    );
    return cards.size > known;
  }

  function itemsOf({ events, spanOf }) {
    const items = new Map(); // by key, since a question or a call that a resume repeats stays where it was
    for (const event of events) {
      const span = spanOf.get(event);
      if (event.kind === "message") {
        items.set(event.seq, { key: event.seq, draw: () => chatMessageItem(run, event) });
      } else if (event.kind === "question") {
        const { question } = event.data;
        items.set(question.id, { key: question.id, draw: () => cardFor(question).node });
      } else if (event.kind === "tool_call" && !isHandoff(run, event)) {
        items.set(event.key, { key: `${event.key} ${stateOf(run, span)}`, draw: () => toolItem(run, span) });
      } else if (ONE_LINE_KINDS.includes(event.kind)) {
        const key = event.kind === "wait" ? event.key : event.seq;
        items.set(key, { key, draw: () => eventLine(run, event, describeEvent(event)) });
      }
    }
    return [...items.values()];
  }

  function cardFor(question) {
    if (!cards.has(question.id)) cards.set(question.id, questionCard(run, question, refreshSoon));
    return cards.get(question.id);
  }

  /** A draft stands in until its turn or step has ended, by which time its message has come. */
  function isUnfinished({ key, text }) {
    const work = run.spans.findLast((span) => isWork(span) && isUnder(key, span.key));
    const said = (event) => event.kind === "message" && event.data.message.content.trim() === text.trim();
    return text && !work?.end && !work?.events.some(said);
  }

  const draftBubble = ({ role, text }) => bubble("draft", roleName(run, role), text);

  return {
    id,
    node,
    refresh,
    draw,
    info: () => info,
    waiting: () => [...cards.values()].filter((card) => card.waits()),
  };
}

/** A handoff has a line of its own. A user's tool such as `transfer_to_savings` is not one. */
function isHandoff(run, call) {
  const receivers = run.profiles.get(call.role)?.handoffs ?? [];
  return receivers.some((name) => call.data.name === `transfer_to_${name.trim().replace(/\s+/g, "_")}`);
}

function bubble(kind, byline, text) {
  return h(
    `div.bubble.${kind}`,
    byline && h("div.byline", byline, kind !== "draft" && copyButton(text)),
    h("p.text", text),
  );
}

function chatMessageItem(run, event) {
  const { message, handoff, stage } = event.data;
  const receivers = event.to.map((to) => to.role).join(", ");
  if (handoff)
    return h(
      "div.line.handoff",
      badge("handoff", "live"),
      senderName(run, event),
      "→",
      roleName(run, receivers),
    );
  if (!event.from && !stage && message.role !== "tool") return bubble("mine", null, message.content);
  // What roles say to each other is part of the work, and not addressed to the person.
  const isAside = event.private || stage;
  const byline = [senderName(run, event), isAside && receivers && h("span.audience", `→ ${receivers}`)];
  return bubble(isAside ? "between" : "theirs", byline, message.content);
}

function toolItem(run, span) {
  const [{ name, args }, result] = [span.start.data, span.end?.data];
  return h(
    "details.tool-use",
    h(
      "summary",
      roleName(run, span.role),
      h("code.gist", shorten(callText(name, args), 300)),
      badge(stateOf(run, span)),
    ),
    codeBlock(args),
    result && codeBlock(result.error ?? result.text ?? result.value),
  );
}

function turnFooter(info, run) {
  const { usage } = run ?? {};
  const spent = usage &&
    !isUnderWay(info) && [
      h("span", duration(usage.seconds)),
      h("span", counted(usage.models, "model call")),
      h("span", `${number(usage.input + usage.output)} tokens`),
    ];
  return h(
    "div.byline.muted",
    info.status !== "finished" && badge(info.status),
    !run && info.summary.error && h("span.problem", info.summary.error),
    spent,
    run && h("a", { href: link({ run: info.id }) }, "Open the run"),
  );
}
