import { emptyNote, fill, h } from "./dom.js";
import { roleName } from "./format.js";
import { go } from "./location.js";
import { changeList, replanChanges } from "./plan_changes.js";
import { planDrawing } from "./plan_drawing.js";
import { lacksDetail, plansOf } from "./plan_model.js";
import { isUndoing, placeOf } from "./plan_undos.js";

// The Plan view: a section for each plan or SOP, with a button for each of a plan's versions.

export function graphView() {
  const node = h("div.graphs");
  let drawn = [];

  function update(run, at) {
    if (drawn[0] === run && drawn[1] === at.graph) return;
    drawn = [run, at.graph];
    const plans = plansOf(run);
    fill(
      node,
      plans.length
        ? plans.map((versions) => planSection(run, versions, Number(at.graph)))
        : emptyNote("This run has no plan or SOP."),
    );
  }

  return { node, update };
}

function planSection(run, versions, chosen) {
  const version = versions.find(({ event }) => event.seq === chosen) ?? versions.at(-1);
  const { name, source, undoes } = version.event.data;
  const changes = replanChanges(version);
  const where = placeOf(versions[0]);
  const tab = (other) =>
    h(
      "button",
      {
        "aria-pressed": String(other === version),
        "data-focus": `graph${other.event.seq}`,
        onclick: () => go({ graph: other.event.seq }),
      },
      other.event.data.version ? `Replan ${other.event.data.version}` : "First plan",
    );
  return h(
    "section.plan",
    h(
      "div.toolbar",
      h("h2", isUndoing(version) ? `Undoing SOP ${undoes}` : source === "sop" ? `SOP ${name}` : "Plan"),
      version.event.role && roleName(run, version.event.role),
      where && h("code.muted", `in ${where}`),
      h("span.grow"),
      versions.length > 1 && h("div.segments", versions.map(tab)),
    ),
    lacksDetail(version) && h("p.muted", "This run did not record its steps' conditions and loops."),
    version.laterChanges.map((label) =>
      h("p.muted", `The run took on the change "${label}" after it began. The arrows are from before that.`),
    ),
    version.notes.map((text) => h("p.rule.warn", text)),
    version.before && changeList(changes),
    h("div.canvas", planDrawing(run, version, changes)),
  );
}
