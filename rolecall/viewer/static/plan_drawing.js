import { emptyNote, h } from "./dom.js";
import { badge, counted, roleName, shorten, toneOf } from "./format.js";
import { pick } from "./location.js";
import { stepCall, stepSummary } from "./plan_changes.js";
import { planLayout } from "./plan_layout.js";
import { itemCounts, stepSpan, stepState } from "./plan_model.js";

// One version of a plan or SOP as boxes and arrows. A box has a line for each of its step's rules.

const STEP_HEIGHT = { plain: 100, rule: 19 };
const IDLE_STATES = new Set(["not run", "not seen", "no items", "sent back"]);
const LOOP_TONES = { passed: "good", completed: "good", ran_out: "warn" };

export function planDrawing(run, version, changes) {
  const steps = [...version.steps.values()];
  if (!steps.length) return emptyNote("No steps.");
  const rules = new Map(steps.map((step) => [step, stepRules(run, step)]));
  const changed = new Map(changes.filter(({ how }) => how !== "kept").map(({ how, step }) => [step, how]));
  const heightOf = (step) => STEP_HEIGHT.plain + STEP_HEIGHT.rule * rules.get(step).length;
  const { boxes, edges, loops, width, height } = planLayout(steps, heightOf);
  return h(
    "div.drawing",
    { style: { width: `${width}px`, height: `${height}px` } },
    h(
      "svg",
      { width, height, "aria-hidden": "true" },
      edges.map((d) => h("path", { d })),
      loops.map(({ step, path }) => h(`path.loop.${loopTone(step)}`, { d: path })),
    ),
    steps.map((step) =>
      stepBox(run, step, {
        state: stepState(run, version, step),
        box: boxes.get(step.id),
        rules: rules.get(step),
        change: changed.get(step),
      }),
    ),
  );
}

function stepBox(run, step, { state, box, rules, change }) {
  const tone = IDLE_STATES.has(state) ? "plain" : toneOf(state);
  const style = { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` };
  const opens = step.last && (stepSpan(run, step.last)?.start ?? step.last);
  const title = [stepSummary(step), ...rules.map((rule) => rule.text)].join("\n");
  const kind = { approve: "approval", sop: "nested SOP" }[step.kind];
  return h(
    `div.node.${tone}`,
    { ...(opens && pick(opens.seq)), style, title, "data-step": step.id },
    h(
      "div.byline",
      h("code", step.id),
      change && h("span.cause", change),
      h("span.grow"),
      badge(state, tone),
    ),
    h("p.text.clamped", step.task !== step.tool && shorten(step.task ?? "", 200)),
    rules.map((rule) => h(`p.rule.${rule.tone ?? "plain"}`, rule.text)),
    h(
      "div.byline",
      step.role && roleName(run, step.role),
      step.tool && h("code.muted", shorten(stepCall(step), 200)),
      kind && h("span.muted", kind),
      h("span.grow"),
      step.timesRun > 1 && h("span.times", `ran ${step.timesRun}×`),
    ),
  );
}

/** Its condition, its items and its loop: each as it was written, and then what came of it. */
function stepRules(run, step) {
  const { when: condition, for_each: list, repeat, last } = step;
  const until = repeat && (repeat.until ?? (step.kind === "approve" && "approved"));
  const inputs = last?.data.skipped_inputs;
  return [
    list && { text: `for each of ${list === true ? "a list" : list}` },
    condition && { text: `when ${condition}` },
    last?.data.when && { text: "that did not hold", tone: "warn" },
    inputs && { text: `skipped with ${inputs.join(", ")}` },
    itemsRule(itemCounts(run, step)),
    repeat && { text: `back to ${repeat.back_to}, ${until ? "at most " : ""}${passesText(repeat.max)}` },
    until && { text: `until ${until}` },
    step.loop?.passes && { text: LOOP_ENDS[step.loop.end](step.loop.passes), tone: loopTone(step) },
  ].filter(Boolean);
}

function itemsRule(counts) {
  if (!counts) return null;
  const { total, done, failed, leftOut } = counts;
  const all =
    total === undefined ? `${counted(done, "item")} done` : `${done} of ${counted(total, "item")} done`;
  const parts = [
    done === total ? counted(total, "item") : all,
    failed && `${failed} failed`,
    leftOut && `${leftOut} left out`,
  ];
  return {
    text: parts.filter(Boolean).join(", "),
    tone: failed ? "bad" : total && done === total ? "good" : "plain",
  };
}

const passesText = (count) => `${count} ${count === 1 ? "pass" : "passes"}`;
const loopTone = (step) => LOOP_TONES[step.loop?.end] ?? "plain";
const LOOP_ENDS = {
  again: (passes) => `went back after pass ${passes}`,
  passed: (passes) => `passed on pass ${passes}`,
  ran_out: (passes) => `ran out after ${passesText(passes)}`,
  completed: (passes) => `made its ${passesText(passes)}`,
};
