import { asText, callText, counted, toneOf, when } from "./format.js";

// An event in words: a label, its text, and a tone if it calls for attention.
const EVENT_LABELS = {
  message: (data) => [data.handoff ? "Handoff" : "Message", data.message.content],
  thought: (data) => ["Thought", data.text],
  action: (data) => ["Action", callText(data.name, data.args)],
  observation: (data) => ["Observation", data.text, data.error && "bad"],
  note: (data) => ["Note", data.text],
  unreadable: (data) => ["Unreadable reply", data.reason, "warn"],
  model_retry: (data) => [
    `Retry ${data.retry}`,
    `${data.model}, after ${data.wait} s: ${data.reason}`,
    "warn",
  ],
  model_fallback: (data) => ["Fallback", data.reason, "warn"],
  model_adapted: (data) => ["Request adapted", `${data.model}: ${data.reason}`],
  cut_short: (data) => ["Cut short", [data.reason, data.text].filter(Boolean).join(": "), "warn"],
  error: (data) => ["Error", data.text, "bad"],
  timed_out: (data) => ["Timed out", `after ${data.seconds} s`, "warn"],
  question: (data) => ["Question", data.question.text, "warn"],
  answer: ({ answer, text, args, error, timed_out: timedOut }) =>
    timedOut
      ? ["No answer", text, "warn"]
      : ["Answer", [answer, text, args && asText(args), error].filter(Boolean).join(": ")],
  wait: ({ signal, due }) => [
    signal ? "Waits" : "Sleeps",
    [signal && `for the signal "${signal}"`, due && `until ${when(due)}`].filter(Boolean).join(" "),
    "warn",
  ],
  wait_result: (data) => [
    "Wait over",
    data.timed_out ? "no signal came in time" : (data.error ?? data.value),
  ],
  graph: (data) => [
    data.undoes
      ? "Undoing"
      : data.version
        ? `Replan ${data.version}`
        : data.source === "sop"
          ? "SOP"
          : "Plan",
    data.steps.map((step) => (data.source === "sop" ? step.id : step.task)).join(" · "),
    "live",
  ],
  step_finished: (data) => [
    `Step ${data.step} ${data.status}`,
    data.text,
    data.status !== "done" && toneOf(data.status),
  ],
  run_resumed: (data) =>
    data.forked_from
      ? ["Forked", `from ${data.forked_from} at event ${data.at}`, "live"]
      : ["Resumed", data.void?.length ? `${counted(data.void.length, "event")} set aside` : "", "live"],
  run_finished: (data) => [
    data.stop === "finished" ? "Finished" : "Stopped",
    [data.stop !== "finished" && data.stop, data.error].filter(Boolean).join(": "),
    toneOf(data.stop),
  ],
};

/** Null for an event that is only bookkeeping, or of a kind that a later version added. */
export function describeEvent(event) {
  if (!Object.hasOwn(EVENT_LABELS, event.kind)) return null;
  const [label, text, tone] = EVENT_LABELS[event.kind](event.data);
  return { label, text: asText(text ?? ""), tone: tone || "" };
}

export function spanTitle({ type, start, end }) {
  const titles = {
    turn: `Turn of ${start.role}`,
    step: `Step ${start.data.step}${start.data.attempt > 1 ? `, pass ${start.data.attempt}` : ""}`,
    model: end?.data.model ?? "Model call",
    question: "Question",
  };
  return titles[type] ?? start.data.name;
}
