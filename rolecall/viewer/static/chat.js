import { emptyNote, fill, h, patch, show } from "./dom.js";
import { counted, when } from "./format.js";
import { go, link, place } from "./location.js";
import { waitingText } from "./questions.js";
import { cancelRun, fetchChats, fetchDrafts, fetchTurns, refreshSoon, say } from "./source.js";
import { chatTurn, isUnderWay } from "./turn.js";

// A chat with one served target. The chat is a stored session, which the address names.

const TURNS_AT_ONCE = 20;
const READ_EVERY = 500; // milliseconds between readings of the journal, while only drafts change
const NO_DRAFTS = { version: 0, seq: -1, drafts: [] };

export function chatScreen({ chat: name }) {
  let [session, turns, chats, live, readAt] = [null, [], [], NO_DRAFTS, 0];
  let [limit, hasEarlier, hasPruned, listedAtTurn] = [TURNS_AT_ONCE, false, false, null];
  const [list, thread, intro] = [h("nav.chat-list", { "aria-label": "Earlier chats" }), h("div"), h("div")];
  const scroller = h("div.thread", h("div.column", intro, thread));
  const composer = chatComposer(name, () => turns.at(-1));
  const node = h(
    "main.talk",
    h("aside", h("h1", name), h("a.new-chat", { href: link({ chat: name }) }, "New chat"), list),
    h("div.talk-main", scroller, composer.node),
  );
  const isBusy = () => turns.length > 0 && isUnderWay(turns.at(-1).info());

  async function refresh() {
    const wanted = place().session ?? "";
    if (wanted !== session) {
      [session, turns, live, limit] = [wanted, [], NO_DRAFTS, TURNS_AT_ONCE];
    } else if (isBusy()) {
      const seqBefore = live.seq;
      const latest = await fetchDrafts(turns.at(-1).id, live.version);
      // An empty list may only mean that the run has ended, and its answer is yet to be read.
      live = latest.drafts.length ? latest : { ...latest, drafts: live.drafts };
      if (live.seq === seqBefore && performance.now() - readAt < READ_EVERY) return true;
    }
    await readTurns();
    // The list of chats is costly in a large journal, and changes here only with a new turn.
    if (listedAtTurn !== (turns.at(-1)?.id ?? "")) {
      chats = await fetchChats(name);
      listedAtTurn = turns.at(-1)?.id ?? "";
    }
    return true;
  }

  async function readTurns() {
    readAt = performance.now();
    const listed = session ? await fetchTurns(name, session, limit + 1) : [];
    const kept = listed.slice(-limit).filter(Boolean);
    const next = kept.map((info) => turns.find((turn) => turn.id === info.id) ?? chatTurn(info.id));
    await Promise.all(next.map((turn, index) => turn.refresh(kept[index], turn === next.at(-1))));
    if (next.at(-1) !== turns.at(-1)) live = NO_DRAFTS;
    [turns, hasPruned] = [next, listed.includes(null)];
    hasEarlier = listed.length > limit && !hasPruned;
    if (!isBusy()) live = NO_DRAFTS;
  }

  function showEarlier() {
    limit += TURNS_AT_ONCE;
    refreshSoon();
  }

  function update(at) {
    if ((at.session ?? "") !== session) return refreshSoon();
    const last = turns.at(-1);
    const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    const isNewTurn = last && !last.node.isConnected;
    patch(
      thread,
      turns,
      (turn) => turn.id,
      (turn) => turn.node,
    );
    const asks = turns.map((turn) => turn.draw(turn === last ? live.drafts : [])).at(-1);
    const waiting = last?.waiting() ?? [];
    show(intro, `${turns.length > 0} ${hasEarlier} ${hasPruned}`, introduction);
    composer.update(waiting.length);
    // Scrolling moves the cards, so it happens only for a new one, and then they take no click for a moment.
    if (isNewTurn || (wasAtEnd && (asks || !waiting.length))) {
      for (const card of waiting) card.settle();
      scroller.scrollTop = scroller.scrollHeight;
    }
    patch(list, chats, (chat) => JSON.stringify([chat, session]), chatLink);
  }

  function introduction() {
    if (hasPruned) return emptyNote("The runs of earlier turns have been pruned.");
    if (hasEarlier) return h("button.more", { onclick: showEarlier }, "Show earlier turns");
    return turns.length ? h("div") : emptyNote(`Say something to ${name}. Each turn is stored as a run.`);
  }

  function chatLink({ session: other, turns: count, last }) {
    return h(
      "a",
      { href: link({ chat: name, session: other }), "aria-current": other === session && "true" },
      h("span.gist", last?.task ?? other),
      h("span.gist.muted", counted(count, "turn"), last && ` · ${when(last.started)}`),
    );
  }

  return { node, refresh, update, pause: () => (isBusy() ? 30 : 1000) };
}

/** Where the person writes. `lastTurn` gives the chat's latest turn, if it has one. */
function chatComposer(name, lastTurn) {
  let sending = false;
  const field = h("textarea", {
    rows: 2,
    "aria-label": "Your message",
    placeholder: `Message ${name}`,
    onkeydown,
  });
  const [status, problem] = [
    h("span.waiting", { "aria-live": "polite" }),
    h("span.problem", { role: "alert" }),
  ];
  const send = h("button.primary", { onclick: submit }, "Send");
  const stop = h(
    "button",
    { onclick: (click) => click.detail > 1 || attempt(() => cancelRun(lastTurn().id)) },
    "Stop",
  );
  const node = h(
    "div.composer",
    h("div.column", h("div.byline.composer-note", status, problem), h("div.composer-row", field, stop, send)),
  );
  const lastStatus = () => lastTurn()?.info().status;

  function onkeydown(event) {
    // Enter also ends the composing of a Chinese word, and it never closes a turn that waits.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!send.disabled && lastStatus() !== "paused") submit();
  }

  async function submit() {
    const text = field.value;
    if (!text.trim()) return fill(problem, "Write a message first.");
    [sending, send.disabled] = [true, true];
    await attempt(async () => {
      const turn = await say(name, place().session ?? "", { text, interrupt: lastStatus() === "paused" });
      if (field.value === text) field.value = "";
      if (place().chat === name) go({ session: turn.session });
    });
    sending = false;
  }

  async function attempt(request) {
    fill(problem);
    try {
      await request();
    } catch (error) {
      fill(problem, error.message);
    }
    refreshSoon();
  }

  function update(waiting) {
    const last = lastTurn();
    const [isBusy, isPaused] = [Boolean(last) && isUnderWay(last.info()), lastStatus() === "paused"];
    send.disabled = sending || isBusy;
    fill(send, isPaused ? "Interrupt and send" : "Send");
    stop.disabled = !isBusy && !isPaused;
    fill(status, waiting > 0 && waitingText(waiting));
  }

  return { node, update };
}
