// From a run's events to what the views draw. docs/reference/events.md is the contract.

const SPAN_STARTS = {
  turn_started: "turn",
  step_started: "step",
  model_call: "model",
  tool_call: "tool",
  effect_call: "effect",
  question: "question",
};
const SPAN_ENDS = {
  turn_finished: "turn",
  step_finished: "step",
  model_result: "model",
  tool_result: "tool",
  effect_result: "effect",
  answer: "question",
};
const HUES = [262, 165, 45, 330, 215, 95, 20, 295, 135, 190];
const READS_TASK = /(?<!\$)\$\{\s*input[\s.[}]/; // not `$${input}`, which is text, or `${inputs}`, a step
const REACHED = ["woke", "asked", "joining", "heard"];

export const parentKey = (key) => key.slice(0, Math.max(0, key.lastIndexOf("/")));
export const isUnder = (key, outer) => !outer || key === outer || key.startsWith(`${outer}/`);
export const isWork = (span) => span.type === "turn" || span.type === "step";

/** The whole run. Its events get a `clock`, which stands still while no process has the run. */
export function readRun(feed) {
  const all = feed.events;
  all.forEach((event, index) => {
    const before = all[index - 1];
    event.clock = !before
      ? 0
      : before.clock + (event.kind === "run_resumed" ? 0 : Math.max(0, event.time - before.time));
  });
  const setAside = new Set(all.flatMap((event) => (event.kind === "run_resumed" && event.data.void) || []));
  const events = all.filter((event) => !setAside.has(event.seq));
  const run = { feed, live: feed.info.status === "running", ...nest(events), usage: usageOf(all) };
  run.profiles = new Map();
  for (const event of events) {
    for (const role of event.data.target?.roles ?? []) run.profiles.set(role.name, role);
    if (event.role && !run.profiles.has(event.role)) run.profiles.set(event.role, { name: event.role });
    if (event.kind === "message") address(run, event);
  }
  addressSteps(run);
  run.roles = [...run.profiles.keys()];
  run.hues = new Map(run.roles.map((role, index) => [role, HUES[index % HUES.length]]));
  return run;
}

/** Who a message is `from` and `to`. A delegated task comes from the caller, and the answer goes back. */
function address(run, event) {
  const { data } = event;
  event.from = event.role;
  event.to = REACHED.flatMap((how) => (data[how] ?? []).map((role) => ({ role, how })));
  event.private = Boolean(data.message.send_to?.length);
  for (const id of data.handoff ?? []) {
    const [passed, role] = [run.messages.get(id), data.woke[0]];
    if (passed?.to && passed.from !== role && !passed.to.some((to) => to.role === role))
      passed.to.push({ role, how: "handed", at: event.seq });
  }
  let caller = data.stage && run.inside.get(event);
  while (caller && !(isUnder(data.stage, caller.key) && caller.role)) caller = caller.parent;
  if (!caller) return;
  if (!event.role && parentKey(event.key) === data.stage) event.from = caller.role;
  else if (!event.to.length && caller.role !== event.role) event.to = [{ role: caller.role, how: "heard" }];
}

/** An SOP's messages are not routed. Each goes `to` the roles whose later steps needed its step. */
function addressSteps(run) {
  const [graphs, results] = [new Map(), new Map()];
  const task = run.messages.get(run.events[0].data.task?.id);
  for (const event of run.events) {
    const { kind, data } = event;
    if (kind === "graph") graphs.set(data.name, new Map(data.steps.map((step) => [step.id, step])));
    if (kind === "step_started") {
      const step = graphs.get(data.graph)?.get(data.step);
      const needed = (step?.needs ?? []).flatMap((id) => results.get(`${data.graph}\n${id}`) ?? []);
      if (task && READS_TASK.test(step?.task) && graphs.size === 1) needed.push(task);
      for (const message of step?.role ? needed : []) {
        if (message.from !== step.role && !message.to.some((to) => to.role === step.role))
          message.to.push({ role: step.role, how: "needed", at: event.seq });
      }
      results.set(`${data.graph}\n${data.step}`, []);
    }
    for (let span = kind === "message" && !event.private && run.inside.get(event); span; span = span.parent) {
      if (span.type === "step" && span.start.data.step === data.message.cause_by)
        results.get(`${span.start.data.graph}\n${span.start.data.step}`).push(event);
    }
  }
}

/** Pair starts with ends as spans, and find the span that each event lies `inside`. */
export function nest(events) {
  const [spans, byKey, inside, spanOf, messages] = [[], new Map(), new Map(), new Map(), new Map()];
  for (const event of events) {
    const here = byKey.get(event.key);
    const ended =
      SPAN_ENDS[event.kind] &&
      [here, here?.parent].find((span) => span?.key === event.key && span.type === SPAN_ENDS[event.kind]);
    if (ended) {
      ended.end = event;
      spanOf.set(event, ended);
      continue;
    }
    const type = SPAN_STARTS[event.kind];
    let parent = here?.type === type ? here?.parent : here; // a call made again lies beside its first try
    for (let key = parentKey(event.key); !parent && key; key = parentKey(key)) parent = byKey.get(key);
    if (here && type && here.type === type && !here.end) here.abandoned = event;
    parent?.events.push(event);
    inside.set(event, parent);
    if (event.kind === "message") messages.set(event.data.message.id, event);
    if (!type) continue;
    const span = { type, key: event.key, role: event.role, start: event, parent, events: [] };
    spans.push(span);
    byKey.set(event.key, span);
    spanOf.set(event, span);
  }
  for (const span of spans) {
    span.abandoned ??= span.end ? null : (span.parent?.end ?? span.parent?.abandoned);
    span.until = span.end ?? span.abandoned ?? events.at(-1);
    span.seconds = span.until.clock - span.start.clock;
  }
  return {
    events,
    spans,
    inside,
    spanOf,
    messages,
    bySeq: new Map(events.map((event) => [event.seq, event])),
  };
}

export function stateOf(run, span) {
  const data = span.end?.data;
  if (isWork(span) && !data?.status && span.events.some((event) => event.kind === "error")) return "failed";
  if (!data)
    return span.abandoned
      ? "cut off"
      : span.type === "question"
        ? "waiting"
        : run.live
          ? "running"
          : "unfinished";
  if (data.unfinished) return "cut off";
  if (data.timed_out) return "timed out";
  return data.status ?? (data.error ? "failed" : "done");
}

/** The innermost turn or step that holds an event. */
export function workOf(run, event) {
  let span = run.spanOf.get(event) ?? run.inside.get(event);
  while (span && !isWork(span)) span = span.parent;
  return span;
}

/** As `Usage` counts: the totals, with the same for each role in `roles`. */
export function usageOf(events) {
  const zero = () => ({
    turns: 0,
    models: 0,
    tools: 0,
    input: 0,
    output: 0,
    cost: null,
    unpriced: 0,
    estimated: 0,
    seconds: 0,
  });
  const total = { ...zero(), roles: new Map(), seconds: events.at(-1)?.clock ?? 0 };
  for (const { kind, role, data } of events) {
    if (!total.roles.has(role)) total.roles.set(role, zero());
    if (kind === "turn_finished") total.roles.get(role).seconds += data.seconds;
    for (const usage of [total, total.roles.get(role)]) {
      if (kind === "turn_started") usage.turns += 1;
      if (kind === "tool_call" && !data.again) usage.tools += 1;
      if (kind === "embedding_result") {
        usage.input += data.input_tokens ?? 0;
        usage.cost += data.cost ?? 0;
      }
      if (kind !== "model_result" || data.input_tokens == null) continue;
      usage.models += 1;
      usage.input += data.input_tokens;
      usage.output += data.output_tokens;
      usage.estimated += data.estimated ? 1 : 0;
      if (data.cost == null) usage.unpriced += 1;
      else usage.cost += data.cost;
    }
  }
  return total;
}

/** Each model call's whole request, by its event, which holds only what is new since an earlier call. */
export function promptsOf({ feed }, lastSeq = Infinity) {
  const [prompts, byKey] = [new Map(), new Map()];
  for (const event of feed.events) {
    if (event.kind !== "model_call" || event.seq > lastSeq) continue;
    const { data } = event;
    const base = byKey.get(data.base) ?? { messages: [], tools: [] };
    const messages = base.messages.slice(0, data.keep ?? 0).concat(data.messages);
    const prompt = { messages, tools: data.tools ?? base.tools, output_schema: data.output_schema };
    prompts.set(event, prompt);
    byKey.set(event.key, prompt);
  }
  return prompts;
}

export function promptOf(run, call) {
  const stored = call.origin ?? call; // under "See as", events are copies
  return promptsOf(run, stored.seq).get(stored);
}

/** The latest start, resume or end of the run. */
export const lastRunEvent = (run) => run.events.findLast((event) => event.kind.startsWith("run_"));

export function openQuestions(run) {
  const last = lastRunEvent(run);
  if (last.kind === "run_finished") return last.data.pending;
  return run.spans
    .filter((span) => span.type === "question" && stateOf(run, span) === "waiting")
    .map((span) => span.start.data.question);
}
