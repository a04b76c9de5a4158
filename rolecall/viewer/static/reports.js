import { emptyNote, fill, h, table } from "./dom.js";
import { badge, counted, duration, money, number, roleName, tint } from "./format.js";
import { go, pick } from "./location.js";

// Where the tokens went, and what looks wrong.

export function rolesView() {
  const node = h("div.sheet");
  let drawn;

  function update(run) {
    if (drawn === run) return;
    drawn = run;
    const total = run.usage;
    const roles = run.as
      ? [run.as]
      : [...run.roles, ...(total.roles.get("")?.models || total.roles.get("")?.tools ? [""] : [])];
    const cells = (usage) =>
      [
        number(usage.turns),
        number(usage.models),
        number(usage.tools),
        number(usage.input),
        number(usage.output),
        money(usage.cost),
        duration(usage.seconds),
      ].map((text) => h("td", text));
    const row = (role) => {
      const usage = total.roles.get(role);
      const share = ((usage?.input ?? 0) + (usage?.output ?? 0)) / (total.input + total.output || 1);
      const why = h(
        "button.quiet",
        { "data-focus": `why${role}`, onclick: () => go({ role, event: null }) },
        usage ? "Details" : "Why didn't it act?",
      );
      return h(
        "tr",
        { style: tint(run, role) },
        h(
          "th",
          { scope: "row" },
          role ? roleName(run, role) : "No role",
          " ",
          h("span.muted", run.profiles.get(role)?.profile),
        ),
        h(
          "td",
          h(
            "div.share",
            { title: `${Math.round(share * 100)}% of the tokens` },
            h("i", { style: { width: `${share * 100}%` } }),
          ),
        ),
        usage ? cells(usage) : h("td.muted", { colspan: 7 }, "never acted"),
        h("td", role && why),
      );
    };
    const headings = [
      "Role",
      "Share of tokens",
      "Turns",
      "Model calls",
      "Tool calls",
      "Tokens in",
      "Tokens out",
      "Cost",
      "Time",
      "",
    ];
    fill(
      node,
      h(
        "div.numbers",
        table(
          headings,
          h("tbody", roles.map(row)),
          !run.as &&
            h("tfoot", h("tr", h("th", { scope: "row" }, "Whole run"), h("td"), cells(total), h("td"))),
        ),
      ),
      total.estimated > 0 &&
        h(
          "p.muted",
          `The tokens of ${counted(total.estimated, "call")} are estimates, because the server reported none.`,
        ),
      total.unpriced > 0 &&
        h("p.muted", `The cost leaves out ${counted(total.unpriced, "call")} with no known price.`),
    );
  }

  return { node, update };
}

/** Fill `node` from the run's diagnosis once that has arrived. */
export function withInsight(run, node, draw) {
  const asked = (node.asked = run.feed.explained());
  const settle = (content) => node.asked === asked && fill(node, content);
  asked.then(
    (insight) => settle(draw(insight)),
    (error) => settle(emptyNote(error.message)),
  );
  return node;
}

export function findingsView() {
  const node = h("div.sheet", emptyNote("Reading the run…"));
  const card = ({ kind, seq, step, text, problem }) =>
    h(
      "div.finding",
      { ...pick(seq), tabindex: 0 },
      h(
        "div.byline",
        badge(kind.replaceAll("_", " "), problem ? "warn" : "plain"),
        h("span.aside", step && `${step} · `, `#${seq}`),
      ),
      h("p.text", text),
    );
  const draw = ({ findings }) => [
    !findings.some((finding) => finding.problem) &&
      h("p.all-well", "No loops, failing tools, unreadable replies, lost messages or idle roles."),
    findings.map(card),
  ];

  function update(run) {
    if (run.as) {
      node.asked = null;
      fill(node, emptyNote("The diagnosis reads the whole run. See as everyone to show it."));
    } else if (node.asked !== run.feed.explained()) {
      withInsight(run, node, draw);
    }
  }

  return { node, update };
}
