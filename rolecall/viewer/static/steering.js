import { copyButton } from "./blocks.js";
import { fill, h, show } from "./dom.js";
import { asText } from "./format.js";
import { link } from "./location.js";
import { forkRun, resumeRun } from "./source.js";
import { waitList } from "./waits.js";

// Resuming a run that has stopped, and forking one.

const WHY_STOPPED = {
  paused: "An answer, a signal or a time has come, and the run has not gone on yet.",
  crashed: "The run's process died.",
  error: "The run failed. Resuming tries the failed call again.",
  cancelled: "The run was cancelled.",
};
const FAILED_WITH_UNDOS =
  "The run failed. Resuming tries a failed call or undo again, but no step of an SOP whose undoing has begun.";
const LIMITS_BEHIND = {
  max_steps: ["max_steps"],
  max_tool_calls: ["max_tool_calls"],
  max_rounds: ["max_rounds"],
  timeout: ["max_seconds"],
  budget: ["max_tokens", "max_cost"],
};

/** A button that sends one request at a time, and shows in `problem` why it failed. */
function sendButton(spec, label, problem, send) {
  const button = h(spec, { onclick }, label);

  async function onclick(click) {
    if (click.detail > 1) return;
    button.disabled = true;
    fill(problem);
    try {
      await send();
    } catch (error) {
      fill(problem, error.message, copyButton(error.message.split("\n").at(-1), "Copy the last line"));
    }
    button.disabled = false;
  }

  return button;
}

/** What a run that stands still waits for, what the server has to say of it, and the way on if there is one. */
export function resumeBar() {
  const [waits, offer, notice] = [h("div"), h("div"), h("p.notice", { role: "status" })];

  function update(run) {
    const { can_resume: canResume, info } = run.feed;
    show(waits, run.feed.version, () => waitList(run));
    show(offer, `${canResume} ${info.status} ${run.feed.next}`, () =>
      canResume ? resumeForm(run) : h("div"),
    );
    if (notice.textContent !== (run.feed.notice ?? "")) fill(notice, run.feed.notice);
  }

  return { node: h("div.steering", waits, offer, notice), update };
}

function resumeForm({ feed, events }) {
  const { status } = feed.info;
  const limits = events.findLast((event) => event.data.limits)?.data.limits ?? {};
  const fields = (LIMITS_BEHIND[status] ?? [])
    .filter((name) => limits[name] != null)
    .map((name) => h("input", { type: "number", name, min: 0, step: "any", value: limits[name] * 2 || 1 }));
  const problem = h("p.problem.text", { role: "alert" });
  const raised = () => Object.fromEntries(fields.map((field) => [field.name, field.valueAsNumber]));
  const hasUndos = status === "error" && events.some(({ kind, data }) => kind === "graph" && data.undoes);
  return h(
    "div.resume",
    h(
      "div.buttons",
      h("span.grow", hasUndos ? FAILED_WITH_UNDOS : (WHY_STOPPED[status] ?? "The run stopped at a limit.")),
      fields.map((field) => h("label", `Raise ${field.name} from ${limits[field.name]} to `, field)),
      sendButton("button.primary", "Resume", problem, () => resumeRun(feed.id, raised())),
    ),
    problem,
  );
}

/** The form that starts a new run from an event, with its message or its tool's result open to change. */
export function forkForm(run, event) {
  const { at, about, edit } = forkPoint(run, event);
  const field =
    edit && h("textarea.code", { "aria-label": edit.label, rows: 4, spellcheck: "false" }, edit.text);
  const unedited = field?.value; // not `edit.text`, since a textarea changes line ends
  const problem = h("p.problem.text", { role: "alert" });

  async function start() {
    const change = field && field.value !== unedited ? edit.toRequest(field.value) : {};
    const { id } = await forkRun(run.feed.id, { at, ...change });
    location.hash = link({ run: id });
  }

  return h(
    "details.fork",
    h("summary", "Fork from here"),
    h(
      "div",
      h(
        "p.muted",
        `A new run shares events 0 to ${at}. ${about} Later calls are really made, tools included.`,
      ),
      field,
      h("div.buttons", sendButton("button.primary", "Start the fork", problem, start)),
      problem,
    ),
  );
}

function forkPoint(run, event) {
  const span = run.spanOf.get(event);
  if (event.kind === "message") {
    const edit = {
      label: "The message",
      text: event.data.message.content,
      toRequest: (message) => ({ message }),
    };
    return { at: event.seq, about: "You can reword the message.", edit };
  }
  if (span?.type === "tool" && span.end) {
    const { value, error } = span.end.data;
    const isText = typeof value === "string";
    const toRequest = (typed) => ({ result: isText ? JSON.stringify(typed) : typed });
    const edit = { label: "The result", text: error ? "" : asText(value, 2), toRequest };
    return {
      at: span.end.seq,
      about: `You can give the tool another result${isText ? "" : ", as JSON"}.`,
      edit,
    };
  }
  const again = { model: "The model is asked again.", question: "The question is asked again." }[span?.type];
  return again ? { at: span.start.seq, about: again } : { at: event.seq, about: "" };
}
