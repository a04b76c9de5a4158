import { fill, h } from "./dom.js";
import { asText, number, shorten } from "./format.js";

// The pieces that details are built from: long texts, folded parts, attachments and copy buttons.

const FOLD = 4000; // characters
const COPIED_FOR = 1500; // milliseconds

/** Copies `text` whole, however little of it is shown. */
export function copyButton(text, label = "Copy") {
  const button = h("button.copy", { "aria-label": label, title: label, onclick: copy });

  async function copy() {
    const outcome = (await toClipboard(text)) ? "Copied" : "Could not copy";
    button.dataset.outcome = outcome;
    setTimeout(() => delete button.dataset.outcome, COPIED_FOR);
  }

  return button;
}

async function toClipboard(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page served over plain http from another host has no clipboard API.
    const onCopy = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", onCopy);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", onCopy);
    return copied;
  }
}

export function longText(text, spec = "p.text") {
  const node = h(spec, shorten(text, FOLD));
  const showAll = (click) => {
    fill(node, text);
    click.target.remove();
  };
  return [
    h("div.copyable", node, text && copyButton(text)),
    text.length > FOLD &&
      h("button.quiet", { onclick: showAll }, `Show all ${number(text.length)} characters`),
  ];
}

export const codeBlock = (value) => longText(asText(value, 2), "pre.text");
export const part = (title, ...content) => h("section", h("h3", title), content);

/** Its content is drawn only when it is opened. */
export function folded(title, draw) {
  const body = h("div");
  return h("details", { ontoggle: () => fill(body, draw()) }, h("summary", title), body);
}

export const picture = (url) =>
  url.startsWith("data:image/") ? h("img", { src: url, alt: "An attached picture" }) : h("p.text.muted", url);
export const fileNote = (name) => h("p.text.muted", `Attached file: ${name || "(no name)"}`);

/** A picture, a PDF or a text file, as a URL. A PDF is only named. */
export function attachment(url) {
  if (!url.startsWith("data:") || url.startsWith("data:image/")) return picture(url);
  const header = url.slice(0, url.indexOf(","));
  const name = unescaped(header.match(/;name=([^;]*)/)?.[1] ?? "");
  return header.startsWith("data:text/")
    ? folded(name || "Attached text", () => codeBlock(unescaped(url.slice(header.length + 1))))
    : fileNote(name);
}

function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
