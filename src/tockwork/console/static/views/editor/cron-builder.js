// A cron expression as text and as buttons. The text is the only state, so they cannot disagree.

import { classes, html, useState } from "../../lib/ui.js";
import { capitalised } from "../../lib/words.js";
import { Field } from "../../parts/controls.js";
import {
  asMeant,
  DAY,
  FIELDS,
  isAtStart,
  labelOf,
  termOf,
  termsOf,
  timeOf,
  valuesOf,
  WEEKDAY,
  weekdayTerm,
  weekOf,
  WEEKS,
  withTerm,
  withTime,
} from "./cron.js";

const PRESETS = [
  ["Every 5 minutes", "*/5 * * * *"],
  ["Hourly", "0 * * * *"],
  ["Daily", "0 9 * * *"],
  ["Weekdays", "0 9 * * Mon-Fri"],
  ["Monthly", "0 9 1 * *"],
  ["Last Friday", "0 9 * * FriL"],
];

const Toggle = ({ isOn, children, ...rest }) =>
  html`<button type="button" class="toggle" aria-pressed=${isOn} ...${rest}>${children}</button>`;

export function CronBuilder({ expression, error, onChange }) {
  const [place, setPlace] = useState(0);
  const terms = termsOf(expression);
  const field = FIELDS[place];
  const term = terms[place] ?? "*";

  function setTerm(text) {
    const changed = withTerm(expression, place, text);
    const meant = [DAY, WEEKDAY].includes(place) ? asMeant(changed, place) : changed;
    if (text !== "*" && termsOf(meant)[place] === "*") setPlace(place === DAY ? WEEKDAY : DAY);
    onChange(meant);
  }
  function followCaret({ target }) {
    const passed = target.value.slice(0, target.selectionStart).match(/\S+\s+/g) ?? [];
    setPlace(Math.min(passed.length, FIELDS.length - 1));
  }
  const tab = ({ name }, index) => html`
    <button
      type="button"
      role="tab"
      class=${classes(error?.toLowerCase().startsWith(`${name}:`) && "wrong")}
      aria-selected=${index === place}
      tabindex=${index === place ? 0 : -1}
      onFocus=${() => setPlace(index)}
      onClick=${() => setPlace(index)}
    >
      <span>${capitalised(name)}</span><code class="clip">${terms[index] ?? "?"}</code>
    </button>
  `;
  const shortcut = (text, own) =>
    html`<${Toggle} isOn=${term === own} onClick=${() => setTerm(own)}>${text}<//>`;
  const preset = ([text, own]) =>
    html`<${Toggle} isOn=${terms.join(" ") === own} onClick=${() => onChange(own)}>${text}<//>`;

  return html`
    <div class="cron">
      <div class="cron-text">
        <${Field}
          label="Cron expression"
          class="mono large"
          hint="Minute, hour, day, month and weekday."
          error=${error}
          value=${expression}
          onInput=${onChange}
          onKeyUp=${followCaret}
          onClick=${followCaret}
        />
        <${TimeOfDay} expression=${expression} onChange=${onChange} />
      </div>
      <div class="toggles" role="group" aria-label="Common schedules">${PRESETS.map(preset)}</div>
      <div class="cron-builder" hidden=${isAtStart(expression)}>
        <div class="cron-tabs" role="tablist" aria-label="Cron fields" onKeyDown=${moveWithArrows}>
          ${FIELDS.map(tab)}
        </div>
        <div class="cron-panel" role="tabpanel" aria-label=${capitalised(field.name)}>
          <div class="toggles">
            ${shortcut(field.name === "weekday" ? "Any weekday" : `Every ${field.name}`, "*")}
            ${field.steps.map((step) => shortcut(`Every ${step}`, `*/${step}`))}
            ${place === DAY && shortcut("Last weekday of the month", "LW")}
            ${field.name === "weekday" && [shortcut("Monday to Friday", "Mon-Fri"), shortcut("Weekend", "Sat,Sun")]}
          </div>
          <${place === WEEKDAY ? Weekdays : Values}
            field=${field}
            term=${term}
            onChange=${setTerm}
          />
          ${
            place >= 2 &&
            field.name !== "month" &&
            [terms[2], terms[4]].every((one) => /^[^*]/.test(one ?? "")) &&
            html`<p class="faint">With both a day and a weekday, cron runs on either.</p>`
          }
        </div>
      </div>
    </div>
  `;
}

/** A time field is empty until it is whole, and must keep the half that has been typed. */
function TimeOfDay({ expression, onChange }) {
  const [emptiedAt, setEmptiedAt] = useState(null);
  function onInput(time) {
    setEmptiedAt(time ? null : expression);
    if (time) onChange(withTime(expression, time));
  }
  const time = emptiedAt === expression ? "" : timeOf(expression);
  return html`<${Field}
    label="Time of day"
    type="time"
    class="large"
    value=${time}
    onInput=${onInput}
  />`;
}

const chosenIn = (field, term) => (term === "*" ? new Set() : valuesOf(field, term));

function Weekdays({ field, term, onChange }) {
  const { week, weekdays } = weekOf(term);
  const chosen = chosenIn(field, weekdays);
  const inWeek = (mark) => weekdayTerm(chosen?.size ? chosen : new Set([field.values[0]]), mark);
  const option = ([mark, text]) => html`
    <${Toggle}
      isOn=${Boolean(chosen) && mark === week}
      onClick=${() => mark !== week && onChange(inWeek(mark))}
      >${text}<//
    >
  `;
  return html`
    <${Values}
      field=${field}
      term=${chosen ? weekdays : term}
      write=${(values) => weekdayTerm(values, week)}
      onChange=${onChange}
    />
    <div class="toggles" role="group" aria-label="Which in the month">
      ${WEEKS.map(option)}<span class="faint">in the month</span>
    </div>
  `;
}

function Values({ field, term, write = (values) => termOf(field, values), onChange }) {
  const chosen = chosenIn(field, term);
  function toggle(value) {
    const values = new Set(chosen);
    if (!values.delete(value)) values.add(value);
    onChange(write(values));
  }
  const stop = field.values.find((value) => chosen?.has(value)) ?? field.values[0];
  const button = (value) => html`
    <${Toggle}
      key=${value}
      isOn=${Boolean(chosen?.has(value))}
      tabindex=${value === stop ? 0 : -1}
      onClick=${() => toggle(value)}
    >
      ${labelOf(field, value).replace(/^L$/, "Last")}
    <//>
  `;
  return html`
    <div
      class=${classes("cron-values", field.name, term === "*" && "all")}
      onKeyDown=${moveWithArrows}
    >
      ${field.values.map(button)}
    </div>
    ${!chosen && term !== "LW" && html`<p class="faint">The buttons cannot show <code>${term}</code>. Pressing one replaces it.</p>`}
  `;
}

/** A grid of buttons is one stop for Tab. */
function moveWithArrows(event) {
  const buttons = [...event.currentTarget.children];
  const across = buttons.filter((one) => one.offsetTop === buttons[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step) return;
  event.preventDefault();
  buttons[buttons.indexOf(event.target) + step]?.focus();
}
