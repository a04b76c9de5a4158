import { codeBlock, copyButton, fileNote, folded, longText, part, picture } from "./blocks.js";
import { fill, h } from "./dom.js";
import { asText, callText, counted, duration, figures, money, number } from "./format.js";
import { describeEvent } from "./labels.js";
import { promptOf } from "./model.js";
import { exported, fetchSentBody } from "./source.js";

// One model call in the inspector: its settings, its retries, its prompt and its reply.

const ATTEMPT_KINDS = ["model_retry", "model_adapted", "model_fallback"];
const SHORT_SETTING = 60; // characters

/** The requests of a call that failed, and were sent again, changed or passed to another model. */
export const failedAttempts = (span) => span.events.filter((event) => ATTEMPT_KINDS.includes(event.kind));

/** What the last request was sent with. Without a record of that, what the run itself asked for. */
export function settingsOf({ start, end }) {
  const { model, temperature, tool_choice } = start.data;
  const settings = end?.data.wire?.settings ?? { model, temperature, tool_choice };
  // Anthropic's API has the system prompt among its parameters.
  return Object.entries(settings).filter(([name, value]) => value !== undefined && name !== "system");
}

export function toolCallText(call) {
  if (call.function) return `${call.function.name}(${call.function.arguments})`;
  return call.raw != null ? `${call.name}(${call.raw})` : callText(call.name, call.args);
}

export const piecesOf = (content) => (Array.isArray(content) ? content : [{ text: content ?? "" }]);

export function modelCall(run, span) {
  const [request, result] = [promptOf(run, span.start), span.end?.data];
  return [
    result?.input_tokens != null && callFigures(span, result),
    attemptsPart(span),
    settingsPart(span),
    promptPart(run, span, request),
    result &&
      part(
        "Reply",
        result.reasoning && chatMessage({ role: "reasoning", content: result.reasoning }),
        result.error ? codeBlock(result.error) : chatMessage({ ...result, role: "assistant" }),
      ),
  ];
}

function callFigures(span, result) {
  const tokens = `${number(result.input_tokens)} → ${number(result.output_tokens)}`;
  return figures([
    ["Model", result.model],
    ["Tokens", result.estimated ? `≈ ${tokens}` : tokens],
    ...(result.cache_read_tokens ? [["From the cache", number(result.cache_read_tokens)]] : []),
    ["Cost", money(result.cost)],
    ["Time", duration(span.seconds)],
    ["Ended by", result.finish_reason],
  ]);
}

function attemptsPart(span) {
  const attempts = failedAttempts(span);
  const item = (event) => {
    const { label, text } = describeEvent(event);
    const when = h("span.aside", `at ${duration(event.clock - span.start.clock)}`);
    return h("li.warn", h("div.byline", h("span.label", label), when), longText(text));
  };
  return (
    attempts.length > 0 &&
    part(`Sent again ${counted(attempts.length, "time")}`, h("ol.trace.attempts", attempts.map(item)))
  );
}

function settingsPart(span) {
  const sent = span.end?.data.wire;
  const settings = settingsOf(span).map(([name, value]) => [name, asText(value), value]);
  const isShort = ([, text]) => text.length <= SHORT_SETTING;
  return h(
    "section.settings",
    h("h3", sent ? `Settings, as sent to the ${sent.api} API` : "Settings that the run asked for"),
    figures(settings.filter(isShort)),
    settings.filter((one) => !isShort(one)).map(([name, , value]) => folded(name, () => codeBlock(value))),
  );
}

function promptPart(run, span, request) {
  const { messages, tools } = request;
  const middle = messages.length > 8 ? messages.slice(1, -4) : [];
  const shown = middle.length
    ? [
        chatMessage(messages[0]),
        folded(counted(middle.length, "more message"), () => middle.map(chatMessage)),
        messages.slice(-4).map(chatMessage),
      ]
    : messages.map(chatMessage);
  return part(
    `Prompt · ${counted(messages.length, "message")}`,
    shown,
    tools.length > 0 && folded(counted(tools.length, "tool"), () => codeBlock(tools)),
    request.output_schema && folded("Output schema", () => codeBlock(request.output_schema)),
    span.end?.data.wire && !exported && folded("The HTTP request", () => httpRequest(run, span)),
    folded("The prompt as rolecall recorded it", () => [
      h("p.muted", "This is not the HTTP body. A provider rewrites it for its API, and adds the settings."),
      codeBlock(request),
    ]),
  );
}

function httpRequest(run, span) {
  const node = h("div.http", h("p.muted", "Rebuilding it…"));
  const draw = ({ url, body, exact }) => [
    h("div.byline", h("code.gist", `POST ${url}`), h("span.grow"), copyButton(body, "Copy the body as sent")),
    exact
      ? h("p.muted", "Rebuilt from the journal. Its checksum is that of the body which was sent.")
      : h(
          "p.problem",
          "Rebuilt from the journal, and not exactly what was sent: a key was blanked, a hook's prompt " +
            "was not stored, or another version of rolecall sent it.",
        ),
    codeBlock(indented(body)),
  ];
  fetchSentBody(run.feed.id, (span.start.origin ?? span.start).seq).then(
    (sent) => fill(node, draw(sent)),
    (error) => fill(node, h("p.problem", error.message)),
  );
  return node;
}

/** Compact JSON with line breaks. It is not parsed, which would change its numbers and reorder some keys. */
function indented(json) {
  let depth = 0;
  const lineBreak = () => `\n${"  ".repeat(depth)}`;
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + lineBreak();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return lineBreak() + token;
    }
    if (token === ",") return token + lineBreak();
    return token === ":" ? ": " : token;
  });
}

function chatMessage({ role, content, tool_calls: calls }) {
  const drawPiece = (piece) => {
    if (piece.image_url) return picture(piece.image_url.url);
    return piece.file ? fileNote(piece.file.filename) : piece.text && codeBlock(piece.text);
  };
  return h(
    "div.chat",
    h("span.label", role),
    piecesOf(content).map(drawPiece),
    (calls ?? []).map((call) => codeBlock(toolCallText(call))),
  );
}
