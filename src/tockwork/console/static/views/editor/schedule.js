// The form for when a job runs.

import { isAfterJobs } from "../../lib/definition.js";
import { installation } from "../../lib/session.js";
import { html, useMemo } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { Button, Choice, Field, FieldNote } from "../../parts/controls.js";
import { Card } from "../../parts/surfaces.js";
import { CronBuilder } from "./cron-builder.js";
import { UNITS } from "./plan.js";
import { kindOf, KINDS, newPoint, PointFields } from "./points.js";

const TYPES = [
  ["simple", "Simple"],
  ["cron", "Cron"],
  ["onDemand", "On-Demand"],
];

const NUMBER = /^\s*\d+(\.\d+)?\s*$/;

/** The messages about one entry of `schedule`, by key. */
function errorsOf(problems, place) {
  const errors = {};
  for (const problem of problems) {
    if (problem.place === place) errors[problem.key] ??= sentence(problem.message);
  }
  return errors;
}

export function ScheduleForm({ plan, problems, hasTrigger, onChange }) {
  const change = (name) => (value) => onChange({ ...plan, [name]: value });
  const hasMain = plan.type !== "onDemand";
  const errors = hasMain ? errorsOf(problems, 0) : {};
  const error = Object.values(errors)[0];
  const writtenKind = KINDS[kindOf(plan.written)];
  const isOffered =
    plan.type === "written" ||
    (writtenKind && !["cron", "interval"].includes(kindOf(plan.written)));
  const types = isOffered ? [["written", writtenKind?.label ?? "Other"], ...TYPES] : TYPES;

  const main = {
    simple: () => html`
      <div class="fields narrow">
        <${Field}
          label="Every"
          inputmode="numeric"
          aria-invalid=${Boolean(error)}
          value=${plan.count}
          onInput=${change("count")}
        />
        <${Field} label="Unit" options=${UNITS} value=${plan.unit} onInput=${change("unit")} />
        <${FieldNote}
          error=${error && (NUMBER.test(plan.count) ? error : "Type a number, such as 15.")}
          hint="Counted from ${plan.written?.from ?? "when it is saved"}. Use Cron for set times."
        />
      </div>
    `,
    cron: () =>
      html`<${CronBuilder}
        expression=${plan.expression}
        error=${error}
        onChange=${change("expression")}
      />`,
    written: () => html`
      <div class="fields">
        <${PointFields} point=${plan.written} errors=${errors} onChange=${change("written")} />
      </div>
    `,
    onDemand: () => html`
      <p class="soft">
        ${
          hasTrigger
            ? "No clock starts this job. Its trigger does, which is set in the YAML below."
            : "No clock starts this job. It runs when you start it, or when another job does. Choose Simple to repeat it, or Cron for set times and days."
        }
      </p>
    `,
  }[plan.type];

  const choice = html`<${Choice}
    label="Schedule type"
    options=${types}
    value=${plan.type}
    onChange=${change("type")}
  />`;
  return html`
    <${Card} title="Schedule" tools=${choice}>
      ${main()}
      <${Further}
        points=${plan.further}
        hasMain=${hasMain}
        problems=${problems}
        onChange=${change("further")}
      />
      ${problems
        .filter(({ field, place }) => place === undefined && field !== "timezone")
        .map(({ message }) => html`<${FieldNote} error=${sentence(message)} />`)}
      <${Zone}
        zone=${plan.zone}
        problem=${problems.find(({ field }) => field === "timezone")}
        onChange=${change("zone")}
      />
    <//>
  `;
}

function Further({ points, hasMain, problems, onChange }) {
  const fits = (point) => hasMain || isAfterJobs(point);
  const kinds = Object.entries(KINDS)
    .filter(([kind]) => fits({ kind }))
    .map(([kind, { label }]) => [kind, label]);
  const shown = [...points.entries()].filter(([, point]) => fits(point));

  function row([index, point], order) {
    const place = order + (hasMain ? 1 : 0);
    const replace = (other) => onChange(points.with(index, other));
    return html`
      <div class="point" role="group" aria-label="Point ${place + 1}">
        <div class="fields">
          ${
            typeof point !== "string" &&
            html`
              <${Field}
                label="Also runs"
                options=${kinds}
                value=${kindOf(point)}
                onInput=${(kind) => replace(newPoint(kind))}
              />
            `
          }
          <${PointFields} point=${point} errors=${errorsOf(problems, place)} onChange=${replace} />
        </div>
        <${Button}
          kind="plain"
          icon="trash"
          label="Remove this point"
          onClick=${() => onChange(points.toSpliced(index, 1))}
        />
      </div>
    `;
  }
  const add = () => onChange([...points, newPoint(hasMain ? "daily" : "afterParent")]);
  return html`${shown.map(row)}<${Button} icon="plus" onClick=${add}>Add a point<//>`;
}

function Zone({ zone, problem, onChange }) {
  const zones = useMemo(
    () => Intl.supportedValuesOf("timeZone").map((name) => html`<option value=${name} />`),
    [],
  );
  return html`
    <div class="fields narrow apart">
      <${Field}
        label="Time zone"
        list="zones"
        wide
        placeholder="${installation.use()?.timezone ?? "UTC"}, the default"
        error=${problem && sentence(problem.message)}
        value=${zone}
        onInput=${onChange}
      />
      <datalist id="zones">${zones}</datalist>
    </div>
  `;
}
