import { asText, counted } from "./format.js";
import { itemCounts, waitsIn } from "./plan_model.js";
import { undoneCount } from "./plan_undos.js";
import { dueOf, hasPassed, untilText } from "./waits.js";

// The lines in a step's box: each of its rules as it was written, and then what came of it.

const LOOP_TONES = { passed: "good", completed: "good", ran_out: "warn" };
const LENGTH_UNITS = Object.entries({ d: 86400, h: 3600, min: 60 });

export function stepRules(run, step, state) {
  const { when: condition, for_each: list, repeat, last } = step;
  const until = repeat && (repeat.until ?? (step.kind === "approve" && "approved"));
  const inputs = last?.data.skipped_inputs;
  return [
    step.isUnlisted && { text: "added after the run began" },
    list && { text: `for each of ${list === true ? "a list" : list}` },
    condition && { text: `when ${condition}` },
    last?.data.when && { text: "that did not hold", tone: "warn" },
    inputs && { text: `skipped with ${inputs.join(", ")}` },
    itemsRule(itemCounts(run, step)),
    repeat && { text: `back to ${repeat.back_to}, ${until ? "at most " : ""}${passesText(repeat.max)}` },
    until && { text: `until ${until}` },
    step.loop?.passes && { text: LOOP_ENDS[step.loop.end](step.loop.passes), tone: loopTone(step) },
    step.timeout && { text: `timeout ${lengthText(step.timeout)}` },
    ...waitRules(run, step),
    step.on_error && { text: `on error: ${step.on_error}` },
    ...(state === "failed" || state === "timed out" ? failureRules(last.data) : []),
    step.undo && { text: `undo with ${step.undo}` },
    undoRule(step),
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

/** The signals that it still waits for, and the earliest of its times. */
function waitRules(run, step) {
  const waits = waitsIn(run, step);
  const signals = new Set(waits.map(({ data }) => data.signal).filter(Boolean));
  const [due] = waits
    .map(dueOf)
    .filter(Boolean)
    .sort((a, b) => a - b);
  return [
    signals.size && { text: `waits for ${[...signals].map((name) => `"${name}"`).join(", ")}`, tone: "warn" },
    due && { text: untilText(due).trim(), tone: "warn" },
    // A run that is turned back to an earlier event, or seen as a role, has no present.
    !run.isPart && hasPassed(due, run.feed.now) && { text: "that time has passed", tone: "bad" },
  ];
}

function failureRules({ text, continued, tested_by: testers }) {
  const wentOn = continued ? "the SOP went on" : testers && `handled by ${testers.join(", ")}`;
  return [text && { text, tone: "bad" }, wentOn && { text: wentOn, tone: "good" }];
}

/** A step that is done and wholly undone has that as its state. */
function undoRule(step) {
  const [total, done] = [step.undos?.length, undoneCount(step)];
  if (!total || (done === total && step.last?.data.status === "done")) return null;
  if (done === total) return { text: "what it had done is undone", tone: "warn" };
  return { text: done ? `only ${done} of ${total} undone` : "not undone", tone: "bad" };
}

/** In the largest unit that fits it exactly. */
function lengthText(length) {
  const seconds = Number(asText(length)); // a number such as 60.0 comes as raw JSON
  const [unit, size] = LENGTH_UNITS.find(([, each]) => seconds % each === 0) ?? ["s", 1];
  return `${seconds / size} ${unit}`;
}

const passesText = (count) => `${count} ${count === 1 ? "pass" : "passes"}`;
export const loopTone = (step) => LOOP_TONES[step.loop?.end] ?? "plain";
const LOOP_ENDS = {
  again: (passes) => `went back after pass ${passes}`,
  passed: (passes) => `passed on pass ${passes}`,
  ran_out: (passes) => `ran out after ${passesText(passes)}`,
  completed: (passes) => `made its ${passesText(passes)}`,
};
