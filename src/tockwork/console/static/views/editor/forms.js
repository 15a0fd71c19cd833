// The forms for what a job does, what follows a failure, and who is told.

import { isMapping, isWord } from "../../lib/definition.js";
import { html, useRef } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { Field, FieldNote } from "../../parts/controls.js";
import { Callout, Card } from "../../parts/surfaces.js";
import { withKeys } from "./body.js";
import { armsOf, errorAt, Fields } from "./fields.js";
import { ACTIONS, retryWording, WORDING } from "./wording.js";

export function Forms({ schema: { definitions }, body, unreadable, problems, onChange }) {
  const { keys } = body;
  const change = (changed) => onChange(withKeys(body, { ...keys, ...changed }));
  const own = (...names) => html`
    <${Fields}
      schema=${definitions.job}
      names=${names}
      wording=${WORDING.job}
      value=${keys}
      problems=${problems}
      onChange=${change}
    />
  `;
  /** `retry: 3` is short for `retry: { count: 3 }`. */
  const mapping = (key, short, names, wording = WORDING[key]) => html`
    <${Fields}
      schema=${armsOf(definitions.job.properties[key]).find((arm) => arm.properties)}
      names=${names}
      wording=${wording}
      path=${key}
      value=${isMapping(keys[key]) ? keys[key] : { [short]: keys[key] ?? undefined }}
      problems=${problems.map((one) => (one.field === key ? { ...one, field: `${key}.${short}` } : one))}
      onChange=${(value) => change({ [key]: JSON.stringify(value) === "{}" ? undefined : value })}
    />
  `;
  const action = (title, path, value, onChange) => html`
    <${Card} key=${path} title=${title}>
      <${Action} schema=${definitions.action} ...${{ path, value, problems, onChange }} />
    <//>
  `;
  const step = (value, index) =>
    action(`Step ${index + 1}`, `steps[${index}]`, value, (other) =>
      change({ steps: keys.steps.with(index, other) }),
    );
  const why =
    unreadable?.status === 400
      ? "These forms wait until the YAML below can be read."
      : unreadable && sentence(unreadable.message);
  // An edit here would be made to keys that the typed YAML is about to replace.
  return html`
    <fieldset class="forms stack" disabled=${body.ahead === "text"}>
      ${why && html`<${Callout} tone="warn">${why}<//>`}
      ${
        Array.isArray(keys.steps)
          ? keys.steps.map(step)
          : action("Action", "action", keys.action, (value) => change({ action: value }))
      }
      <${Card} title="Timeout and retries">
        <div class="fields">
          ${own("timeout")}${mapping("retry", "count", undefined, retryWording(keys.retry))}
        </div>
      <//>
      <${Card} title="Notices">
        <div class="fields">${mapping("notify", "to", keys.notify ? undefined : ["to"])}</div>
      <//>
      <div class="card card-body">${own("description")}</div>
    </fieldset>
  `;
}

function Action({ schema, path, value, problems, onChange }) {
  const action = isMapping(value) ? value : {};
  const shapes = new Map(schema.allOf.map((one) => [one.if.properties.kind.const, one.then]));
  const kind = [...shapes.keys()].find((one) => isWord(action.kind, one)) ?? "";
  const { properties = {}, required = [] } = shapes.get(kind) ?? {};
  const names = Object.keys(properties).filter((name) => name !== "kind");
  const main = required.length ? required : names;
  const more = names.filter((name) => !main.includes(name));

  // Trying another kind loses nothing. Keys such as `until` belong to every kind, and stay.
  const setAside = useRef(new Map());
  function switchTo(other) {
    const part = (isOwn) =>
      Object.fromEntries(Object.entries(action).filter(([key]) => names.includes(key) === isOwn));
    setAside.current.set(kind, part(true));
    onChange({ ...part(false), kind: other, ...setAside.current.get(other) });
  }
  const fields = (some) => html`
    <div class="fields" key=${kind}>
      <${Fields}
        schema=${{ properties }}
        names=${some}
        wording=${WORDING[kind]}
        ...${{ path, value: action, problems, onChange }}
      />
    </div>
  `;
  const kinds = [...shapes.keys()].map((one) => [one, ACTIONS[one] ?? one]);
  // It must not close on someone who has just emptied its only field.
  const isMoreUsed = useRef(false);
  isMoreUsed.current ||= more.some((name) => name in action);
  return html`
    <div class="fields">
      <${Field}
        label="What it does"
        options=${kind ? kinds : [["", "Choose…"], ...kinds]}
        value=${kind}
        error=${errorAt(problems, `${path}.kind`)}
        onInput=${switchTo}
      />
    </div>
    ${fields(main)}
    ${
      more.length > 0 &&
      html`<details class="more" open=${isMoreUsed.current || undefined}>
        <summary>More options</summary>
        ${fields(more)}
      </details>`
    }
    ${problems
      .filter(({ field }) => field === path)
      .map(({ message }) => html`<${FieldNote} error=${sentence(message)} />`)}
  `;
}
