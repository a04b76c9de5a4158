import { fill, h, patch } from "./dom.js";
import { asText, badge, counted, roleName, when } from "./format.js";
import { openQuestions } from "./model.js";
import { exported, sendAnswer } from "./source.js";
import { hasPassed } from "./waits.js";

// The cards of a run's questions. An answer cannot be taken back, so no card moves by itself: one that is
// answered keeps its place and size, and a new one comes below.

const USUAL_CHOICES = { approve: "Approve", refuse: "Refuse" };
const CHOICES = {
  tool: { ...USUAL_CHOICES, reply: "Use my text as its result" },
  human: { reply: "Reply" },
  interrupted: { approve: "Run it again", refuse: "It failed", reply: "My text was its result" },
};
const OUTCOMES = { approve: "Approved", refuse: "Refused", reply: "Replied" };
const SETTLING = 500; // milliseconds in which a card that has just come or moved takes no click

/** What is approved must read as it will run, so characters that hide or reorder text are spelt out. */
const unmasked = (text) =>
  text.replace(
    /[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16)}`,
  );

const askingOf = (run, id) =>
  run.events.findLast((event) => event.kind === "question" && event.data.question.id === id);

export const waitingText = (count) =>
  count ? `${counted(count, "question")} ${count === 1 ? "waits" : "wait"} for you` : "No question waits";

/** The questions above a run, with how many of them wait. */
export function questionList() {
  const [cards, dismissed] = [new Map(), new Set()];
  let [run, view, shown] = [null, null, []];
  const count = h("b.waiting", { "aria-live": "polite" });
  const next = h("button.quiet", { onclick: showNext }, "Go to the next");
  const hide = h("button.quiet", { onclick: hideAnswered }, "Hide the answered");
  const list = h("div.question-cards");
  const node = h("div.questions", h("div.toolbar", count, h("span.grow"), next, hide), list);

  /** If `narrowed` is the run as one role saw it, only the questions in that are shown and counted. */
  function update(whole, narrowed) {
    [run, view] = [whole, narrowed];
    for (const question of openQuestions(run)) {
      if (!cards.has(question.id) && !dismissed.has(question.id))
        cards.set(
          question.id,
          questionCard(run, question, () => update(run, view)),
        );
    }
    shown = [...cards.values()].filter((card) => !view.as || askingOf(view, card.question.id));
    for (const card of shown) card.update(run, view.as);
    patch(
      list,
      shown,
      (card) => card.question.id,
      (card) => card.node,
    );
    const waiting = shown.filter((card) => card.waits()).length;
    fill(count, waitingText(waiting));
    node.hidden = !shown.length;
    next.hidden = !waiting || list.scrollHeight <= list.clientHeight;
    hide.hidden = waiting === shown.length;
  }

  function showNext() {
    for (const card of shown) card.settle();
    shown.find((card) => card.waits())?.node.scrollIntoView({ block: "nearest" });
  }

  function hideAnswered() {
    for (const card of shown) {
      card.settle();
      if (card.waits()) continue;
      cards.delete(card.question.id);
      dismissed.add(card.question.id);
    }
    update(run, view);
  }

  return { node, update };
}

/** One question. `onAnswered` is called when the server has stored an answer from this card. */
export function questionCard(firstRun, question, onAnswered) {
  const { id, kind } = question;
  let [run, seenAs, sent, sending, settling, problem] = [firstRun, "", null, false, 0, ""];
  const asked = askingOf(run, id);
  const editor = kind === "tool" && asked && argumentsEditor(asked.data.args_text);
  const text = h("textarea", {
    rows: 1,
    "aria-label": "Your reply or reason",
    placeholder: kind === "human" ? "Your reply" : "A reason, if you refuse",
  });
  const buttons = Object.entries(CHOICES[kind] ?? USUAL_CHOICES).map(([answer, label], index) =>
    h(
      index ? "button" : "button.primary",
      { name: answer, onclick: (click) => choose(answer, click) },
      label,
    ),
  );
  const [state, outcome] = [h("span"), h("div.outcome")];
  const node = h(
    "section.asking",
    { "aria-label": "A question" },
    h(
      "div.byline",
      state,
      question.role && roleName(run, question.role),
      question.due && h("span.deadline", `Answer by ${when(question.due)}`),
      h("span.aside", id),
    ),
    h("p.text", unmasked(question.text)),
    !exported && [editor?.node, h("div.buttons", text, buttons), outcome],
  );

  function given() {
    const taken = (event) => event.kind === "answer" && event.data.id === id;
    return sent ?? run.feed.answers[id] ?? run.events.findLast(taken)?.data;
  }

  const isOpen = () => openQuestions(run).some((open) => open.id === id);
  const waits = () => !given() && isOpen() && !isLate();

  /** The deadline has passed with no answer, whether or not the run has woken up to that. */
  function isLate() {
    const answer = given();
    return answer ? Boolean(answer.timed_out) : isOpen() && hasPassed(question.due, run.feed.now);
  }

  function update(latest, role) {
    [run, seenAs] = [latest, role];
    draw();
  }

  function draw() {
    const [answer, isWaiting] = [isLate() ? null : given(), waits()];
    const closed = answer ? badge(OUTCOMES[answer.answer].toLowerCase(), "good") : badge("closed", "plain");
    fill(state, isWaiting ? badge("needs you", "warn") : isLate() ? badge("timed out", "bad") : closed);
    node.classList.toggle("answered", !isWaiting);
    text.disabled = sending || !isWaiting;
    if (editor) editor.field.readOnly = text.disabled;
    for (const button of buttons) {
      button.disabled = text.disabled || settling > 0;
      button.classList.toggle("chosen", button.name === answer?.answer);
    }
    if (isWaiting) return fill(outcome, problem && h("p.problem", { role: "alert" }, problem));
    const words = answer ? outcomeText(answer) : isLate() ? lateText() : "The run no longer waits for this.";
    const later = answer && isOpen() && run.live && !seenAs && "The run takes it once its other work stops.";
    fill(outcome, h("span.gist", { title: words }, words), later && h("span.aside", later));
  }

  function lateText() {
    const ranOut = `The time to answer ran out at ${when(question.due)}.`;
    return `${problem && "Your answer was not taken. "}${ranOut} The run goes on without an answer.`;
  }

  async function choose(answer, click) {
    if (click.detail > 1) return; // the second click of a double click, which was aimed at something else
    if (answer === "reply" && !text.value.trim()) {
      problem = "The reply is empty. Write something first, since an answer cannot be changed.";
      return draw();
    }
    const edit = editor && editor.isEdited() ? { all_args: editor.field.value } : {};
    [sending, problem] = [true, ""];
    draw();
    try {
      sent = await sendAnswer(run.feed.id, id, {
        answer,
        ...(answer === "approve" ? edit : { text: text.value }),
      });
    } catch (error) {
      problem = error.message;
    }
    sending = false;
    draw();
    if (sent) onAnswered();
  }

  function settle() {
    settling += 1;
    draw();
    setTimeout(() => {
      settling -= 1;
      draw();
    }, SETTLING);
  }

  settle();
  return { node, question, update, waits, settle };
}

/** The text comes from the server and goes back as typed, since JavaScript would change its numbers. */
function argumentsEditor(original) {
  const isEdited = () => field.value !== original;
  const mark = h("span.muted");
  const field = h(
    "textarea.code",
    {
      "aria-label": "Arguments",
      rows: Math.min(10, original.split("\n").length + 1),
      spellcheck: "false",
      oninput: () => fill(mark, isEdited() && " · edited: the tool gets these arguments, and no others"),
    },
    original,
  );
  return { node: h("details", h("summary", "Edit the arguments", mark), field), field, isEdited };
}

function outcomeText({ answer, text, args, args_text: typed }) {
  if (args) return `Approved with ${typed?.replace(/\n */g, " ") ?? asText(args)}`;
  return text ? `${OUTCOMES[answer]}: ${text}` : `${OUTCOMES[answer]}.`;
}
