import { h } from "./dom.js";
import { counted, shorten } from "./format.js";

// What differs between two texts, or two lists.

const MOST_EDITS = 1000; // with more, the stretch counts as replaced whole
const CONTEXT = 70; // characters kept on each side of a change
const LONGEST_CHANGE = 4000; // characters
// Chinese and Japanese have no spaces, so each of their characters is a word.
const WORDS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\u3040-\u9fff])[\p{L}\p{N}\p{M}_])+|[^]/gu;

/** Two lists of strings as stretches, each `{same}` or `{removed, added}`. */
export function hunksOf(before, after) {
  let [head, tail] = [0, 0];
  const shorter = Math.min(before.length, after.length);
  while (head < shorter && before[head] === after[head]) head += 1;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail += 1;
  const middle = (items) => items.slice(head, items.length - tail);
  const edits = [
    ...before.slice(0, head).map((item) => ["same", item]),
    ...shortestEdits(middle(before), middle(after)),
    ...before.slice(before.length - tail).map((item) => ["same", item]),
  ];
  const hunks = [];
  for (const [how, item] of edits) {
    if (!hunks.at(-1)?.[how]) hunks.push(how === "same" ? { same: [] } : { removed: [], added: [] });
    hunks.at(-1)[how].push(item);
  }
  return hunks;
}

/**
 * Myers's algorithm. A diagonal is the number of items used up in `before` minus that in `after`, and
 * `rounds[n]` holds for each diagonal how far into `before` one can get with n edits.
 */
function shortestEdits(before, after) {
  const rounds = [];
  for (let edits = 0; edits <= MOST_EDITS; edits += 1) {
    const [last, reached] = [rounds.at(-1), new Map()];
    rounds.push(reached);
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      let x = 0;
      if (last) x = cameByAdding(last, diagonal) ? last.get(diagonal + 1) : last.get(diagonal - 1) + 1;
      while (x < before.length && before[x] === after[x - diagonal]) x += 1;
      reached.set(diagonal, x);
      if (x >= before.length && x - diagonal >= after.length) return editsAlong(rounds, before, after);
    }
  }
  return [...before.map((item) => ["removed", item]), ...after.map((item) => ["added", item])];
}

const cameByAdding = (round, diagonal) => (round.get(diagonal - 1) ?? -1) < (round.get(diagonal + 1) ?? -1);

/** Walks from the ends of both lists back through the rounds. */
function editsAlong(rounds, before, after) {
  const edits = [];
  let [x, y] = [before.length, after.length];
  for (const round of rounds.slice(0, -1).reverse()) {
    const isAdded = cameByAdding(round, x - y);
    const afterEdit = isAdded ? round.get(x - y + 1) : round.get(x - y - 1) + 1;
    for (; x > afterEdit; x -= 1, y -= 1) edits.push(["same", before[x - 1]]);
    edits.push(isAdded ? ["added", after[--y]] : ["removed", before[--x]]);
  }
  while (x > 0) edits.push(["same", before[--x]]);
  return edits.reverse();
}

/** By lines first, and then by words within the lines that changed. */
function textHunks(before, after) {
  const [linesOf, wordsOf] = [(text) => text.split(/(?<=\n)/), (lines) => lines.join("").match(WORDS) ?? []];
  const hunks = [];
  for (const lines of hunksOf(linesOf(before), linesOf(after))) {
    for (const { same, removed, added } of lines.same
      ? [lines]
      : hunksOf(wordsOf(lines.removed), wordsOf(lines.added))) {
      if (!same) hunks.push({ removed: removed.join(""), added: added.join("") });
      else if (hunks.at(-1)?.same !== undefined) hunks.at(-1).same += same.join("");
      else hunks.push({ same: same.join("") });
    }
  }
  return hunks;
}

/** The changes marked in the text, with long unchanged stretches left out. `side` keeps only one text. */
export function markedChanges(before, after, side) {
  const hunks = textHunks(before, after);
  const marked = (tag, text) => text && h(tag, shorten(text, LONGEST_CHANGE).replaceAll("\n", "↵\n"));
  return hunks.map(({ same, removed, added }, index) => {
    if (same !== undefined) return aroundChanges(same, index > 0, index < hunks.length - 1);
    return [side !== "after" && marked("del", removed), side !== "before" && marked("ins", added)];
  });
}

function aroundChanges(text, followsOne, precedesOne) {
  const letters = [...text];
  const [start, end] = [followsOne ? CONTEXT : CONTEXT / 2, letters.length - (precedesOne ? CONTEXT : 0)];
  if (end - start < CONTEXT) return text;
  const gap = h("span.gap", `${counted(end - start, "character")} alike`);
  return [letters.slice(0, start).join(""), gap, letters.slice(end).join("")];
}

/** A picture or a file as a line of text that differs when the file does. */
export function attachmentLine(url) {
  if (!url.startsWith("data:")) return `[attached: ${url}]`;
  let hash = 0;
  for (let index = 0; index < url.length; index += 1) hash = (hash * 31 + url.charCodeAt(index)) >>> 0;
  return `[attached: ${url.slice(5, url.search(/[;,]/))}, checksum ${hash.toString(16)}]`;
}
