import { piecesOf, settingsOf, toolCallText } from "./calls.js";
import { attachmentLine, hunksOf, markedChanges } from "./diff.js";
import { fill, h } from "./dom.js";
import { asText, badge, counted, roleName } from "./format.js";
import { link } from "./location.js";
import { promptsOf } from "./model.js";

// The prompts of two runs, call by call.

const sectionTexts = new WeakMap(); // by message or list of tools, which many prompts share

/** The model calls of two runs, paired by their place. A pair lacks a side where only one run made the call. */
export function pairedCalls(runs) {
  const [left, right] = runs.map(callsByKey);
  return [...new Set([...left.keys(), ...right.keys()])].map((key) => {
    const sides = [left.get(key), right.get(key)];
    const [before, after] = sides.map((side) => side?.sections ?? []);
    const alike = before.length === after.length && before.every((text, index) => text === after[index]);
    return { key, sides, alike };
  });
}

function callsByKey(run) {
  const prompts = promptsOf(run);
  const calls = run.spans.filter((span) => span.type === "model");
  return new Map(
    calls.map((span) => [span.key, { run, span, sections: sectionsOf(span, prompts.get(span.start)) }]),
  );
}

/** A request as texts, each with its heading on the first line. Calls' ids are random, and so left out. */
function sectionsOf(span, { messages, tools, output_schema: schema }) {
  const settings = settingsOf(span).map(([name, value]) => `${name}: ${asText(value)}`);
  return [
    ["settings", ...settings].join("\n"),
    tools.length > 0 && remembered(tools, () => `tools\n${asText(tools, 2)}`),
    schema && `output schema\n${asText(schema, 2)}`,
    ...messages.map((message) => remembered(message, () => messageText(message))),
  ].filter(Boolean);
}

function remembered(source, write) {
  if (!sectionTexts.has(source)) sectionTexts.set(source, write());
  return sectionTexts.get(source);
}

function messageText({ role, name, content, tool_calls: calls }) {
  const pieceText = (piece) =>
    piece.text ?? attachmentLine(piece.image_url?.url ?? piece.file?.file_data ?? asText(piece));
  const lines = [...piecesOf(content).map(pieceText), ...(calls ?? []).map(toolCallText)];
  return [name ? `${role} (${name})` : role, ...lines.filter(Boolean)].join("\n");
}

/** One pair of calls that differ. Its changes are worked out only when it is opened. */
export function promptRow({ key, sides }, isOpen) {
  const { run, span } = sides[0] ?? sides[1];
  const body = h("div.prompt-changes");
  const opener = (side, index) =>
    side &&
    h(
      "a",
      { href: link({ run: side.run.feed.id, event: side.span.start.seq }) },
      `Open the ${["left", "right"][index]} call`,
    );
  const draw = () => fill(body, changedSections(sides), h("div.buttons", sides.map(opener)));
  return h(
    "details.card.prompt-pair",
    { open: isOpen, ontoggle: draw },
    h(
      "summary",
      roleName(run, span.role),
      " ",
      h("code.muted", key),
      " ",
      sides.includes(undefined) && badge(sides[0] ? "only on the left" : "only on the right", "plain"),
    ),
    body,
  );
}

function changedSections(sides) {
  const [before, after] = sides.map((side) => side?.sections ?? []);
  return hunksOf(before, after).map(({ same, removed, added }) => {
    if (same) return h("p.muted", `${counted(same.length, "part")} alike: ${sameHeadings(same)}`);
    return pairedByHeading(removed, added).map(([old, now]) =>
      h(
        "div.chat",
        h("span.label", headingOf(now ?? old), !old && " · only on the right", !now && " · only on the left"),
        h("pre.text.changes-in", markedChanges(bodyOf(old), bodyOf(now))),
      ),
    );
  });
}

const headingOf = (section) => section.split("\n", 1)[0];
const bodyOf = (section) => section?.slice(headingOf(section).length + 1) ?? "";
const sameHeadings = (sections) => [...new Set(sections.map(headingOf))].join(", ");

/** Pairs of an old and a new section with the same heading, in order. The others stand alone. */
function pairedByHeading(removed, added) {
  const [olds, news] = [[...removed], [...added]];
  return hunksOf(removed.map(headingOf), added.map(headingOf)).flatMap((hunk) =>
    hunk.same
      ? hunk.same.map(() => [olds.shift(), news.shift()])
      : [...hunk.removed.map(() => [olds.shift(), null]), ...hunk.added.map(() => [null, news.shift()])],
  );
}
