import { attachment, codeBlock, folded, longText, part, picture } from "./blocks.js";
import { failedAttempts, modelCall } from "./calls.js";
import { emptyNote, h } from "./dom.js";
import { badge, counted, duration, figures, number, roleName, senderName, shorten } from "./format.js";
import { spanTitle, describeEvent } from "./labels.js";
import { momentFor, realSeq } from "./lens.js";
import { go } from "./location.js";
import { isWork, stateOf, workOf } from "./model.js";
import { withInsight } from "./reports.js";
import { exported } from "./source.js";
import { forkForm } from "./steering.js";

// The side panel: all that is known of one event, turn, call or role.

const HOW_REACHED = {
  woke: "Woke",
  asked: "Asked",
  joining: "Counted towards watch_all of",
  heard: "Heard by",
  addressed: "Addressed to",
  handed: "Passed on by a handoff to",
  needed: "Needed by a step of",
};

export function inspect(run, at) {
  const event = run.bySeq.get(Number(at.event));
  const [title, ...content] = at.role
    ? aboutRole(run, at.role)
    : event
      ? aboutEvent(run, event)
      : ["Event", emptyNote("This view does not hold that event.")];
  const close = h(
    "button.quiet",
    { "aria-label": "Close the details", onclick: () => go({ event: null, role: null }) },
    "✕",
  );
  return h("div", h("div.panel-head", h("h2", title), close), h("div.panel-body", content));
}

const jump = (event, ...content) =>
  h(
    "button.jump",
    { "data-focus": `jump${event.seq}`, onclick: () => go({ event: event.seq, role: null }) },
    content,
  );

/** With `seq`, an event of this view, it also turns the run back to then. */
function seeAs(run, role, seq) {
  const onclick = () => {
    const at = seq == null ? null : momentFor(run.whole ?? run, role, realSeq(run, seq));
    go({ as: role, at, tab: null, event: null, graph: null });
  };
  return role && h("button", { onclick }, "See as ", h("bdi", role), seq != null && " at this moment");
}

function aboutEvent(run, event) {
  const [span, work, words] = [run.spanOf.get(event), workOf(run, event), describeEvent(event)];
  const details = { model: modelCall, tool: toolCall, effect: toolCall, question: asked }[span?.type];
  const own =
    event.kind === "message"
      ? aboutMessage(run, event)
      : details
        ? details(run, span)
        : !span && (words ? longText(words.text) : codeBlock(event.data));
  return [
    span ? (span.type === "model" ? "Model call" : spanTitle(span)) : (words?.label ?? event.kind),
    h(
      "div.byline",
      event.kind === "message" ? senderName(run, event) : event.role && roleName(run, event.role),
      event.private && badge("private", "secret"),
      span && badge(stateOf(run, span)),
      // A key counts the turns of every role that it names.
      h("span.aside", !run.as && event.key && `${event.key} · `, `#${event.seq}`),
    ),
    own,
    work && (details ? jump(work.start, `← ${spanTitle(work)}`) : aboutWork(run, work, event)),
    h("div.buttons", seeAs(run, event.role, (span?.end ?? event).seq)),
    !exported && !run.as && forkForm(run, event),
  ];
}

function aboutMessage(run, { data, to }) {
  const { message } = data;
  const reached = [...Map.groupBy(to, ({ how }) => how)].map(([how, some]) => [
    HOW_REACHED[how],
    some.map(({ role }) => role).join(", "),
  ]);
  const facts = [
    message.cause_by !== "" && ["Cause", message.cause_by ?? "UserRequirement"],
    ...reached,
    data.round != null && ["Round", data.round],
  ];
  return [
    h("div.quote", longText(message.content)),
    (message.images ?? []).map(picture),
    [message.files ?? []]
      .flat()
      .filter((url) => url.startsWith?.("data:"))
      .map(attachment),
    message.instruct_content && folded("Typed content", () => codeBlock(message.instruct_content)),
    figures(facts.filter(Boolean)),
  ];
}

function aboutWork(run, work, chosen) {
  const news = (work.start.data.news ?? []).map((id) => run.messages.get(id)).filter(Boolean);
  const quote = (event) =>
    jump(event, senderName(run, event), h("span.gist", shorten(event.data.message.content, 200)));
  const recent = news.slice(-3).map(quote);
  return [
    news.length > 0 &&
      part(
        "It had just read",
        news.length > 3 &&
          folded(counted(news.length - 3, "earlier message"), () => news.slice(0, -3).map(quote)),
        recent,
      ),
    part(
      `What happened in this ${work.type} · ${duration(work.seconds)}`,
      h(
        "ol.trace",
        work.events.map((event) => traceItem(run, event, chosen)),
      ),
    ),
    work.type === "step" && work.end?.data.text && part("Result", longText(work.end.data.text)),
    work.parent && jump(work.parent.start, `← ${spanTitle(work.parent)}`),
  ];
}

function traceItem(run, event, chosen) {
  const [span, words] = [run.spanOf.get(event), describeEvent(event)];
  if (span && span.type !== "question") {
    const result = span.end?.data;
    const tokens =
      result?.input_tokens != null &&
      `${number(result.input_tokens)} → ${number(result.output_tokens)} tokens · `;
    const label = isWork(span)
      ? spanTitle(span)
      : span.type === "model"
        ? "Prompt and reply"
        : `Call of ${spanTitle(span)}`;
    const [state, again] = [stateOf(run, span), failedAttempts(span).length];
    return h(
      "li.call",
      jump(
        event,
        h("span.gist", label),
        again > 0 && badge(`sent ${again + 1} times`, "warn"),
        state !== "done" && badge(state),
        h("span.aside", tokens, duration(span.seconds)),
      ),
    );
  }
  if (!words) return null;
  const text =
    event === chosen
      ? h("p.muted", "Shown above.")
      : longText(words.text, event.kind === "action" ? "pre.text" : "p.text");
  const answer = span?.end && h("p.text.muted", describeEvent(span.end).text);
  return h(
    `li.${event.kind}${words.tone && `.${words.tone}`}`,
    h("span.label", words.label, event.kind === "observation" && ` · ${event.data.name}`),
    text,
    answer,
  );
}

function toolCall(run, span) {
  const result = span.end?.data;
  return [
    figures([["Time", duration(span.seconds)], ...(result?.cached ? [["Source", "cache"]] : [])]),
    part("Arguments", codeBlock(span.start.data.args)),
    span.events.length > 0 &&
      part(
        "Inside the call",
        h(
          "ol.trace",
          span.events.map((event) => traceItem(run, event)),
        ),
      ),
    result &&
      part(
        result.error ? "Error" : "Result",
        codeBlock(result.error ?? (result.attachments ? result.text : result.value)),
        (result.attachments ?? []).map(attachment),
      ),
  ];
}

function asked(run, span) {
  return [
    h("div.quote", longText(span.start.data.question.text)),
    span.end && part("Answer", longText(describeEvent(span.end).text)),
  ];
}

function aboutRole(run, role) {
  const about = run.profiles.get(role);
  if (!about) return [role, emptyNote("This view has no such role.")];
  const wiring = [
    ["Profile", [about.profile]],
    ["Watches", about.watch],
    ["Waits for all of", about.watch_all],
    ["Listens to", about.listen],
    ["Hands over to", about.handoffs],
  ];
  const turns = run.spans.filter((span) => span.role === role && span.type === "turn");
  const turnLink = (span) =>
    jump(
      span.start,
      h("span.gist", run.as ? `Turn ${turns.indexOf(span) + 1}` : span.key),
      badge(stateOf(run, span)),
      h("span.aside", duration(span.seconds)),
    );
  const why = ({ why: reasons }) =>
    new Map(reasons).get(role) ?? "It is not one of the run's roles. Its name only signs messages.";
  return [
    role,
    figures(
      wiring.filter(([, names]) => names?.some(Boolean)).map(([name, names]) => [name, names.join(", ")]),
    ),
    !run.as &&
      part(
        turns.length ? "Why did it act, or not?" : "Why didn't it act?",
        withInsight(run, h("p.text.why", "…"), why),
      ),
    turns.length > 0 &&
      part(
        counted(turns.length, "turn"),
        turns.slice(0, 20).map(turnLink),
        turns.length > 20 && folded("The rest", () => turns.slice(20).map(turnLink)),
      ),
    h("div.buttons", seeAs(run, role, null)),
  ];
}
