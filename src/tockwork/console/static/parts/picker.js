// Choosing from a long list by typing.

import { getPage } from "../lib/api.js";
import { useLoad, useSettled } from "../lib/loading.js";
import { html, useEffect, useRef, useState } from "../lib/ui.js";
import { sentence, statesOfJob } from "../lib/words.js";
import { closeDialog, Dialog, openDialog } from "./dialog.js";
import { Icon } from "./icon.js";
import { State } from "./state.js";

const JOBS_OFFERED = 12;

/** `find(text)` promises options: `{ value, label, mark, note }`. */
export function pick(title, find, onPick) {
  openDialog(html`<${Picker} key=${title} title=${title} find=${find} onPick=${onPick} />`);
}

export function pickJob(title, onPick) {
  async function find(search) {
    const { items } = await getPage("jobs", { search, limit: JOBS_OFFERED });
    return items.map((job) => ({
      value: job,
      label: job.name,
      mark: html`<${State} state=${statesOfJob(job)[0]} form="mark" />`,
      note: job.schedule,
    }));
  }
  pick(title, find, onPick);
}

function Picker({ title, find, onPick }) {
  const [text, setText] = useState("");
  const [place, setPlace] = useState(0);
  const [isEntered, setEntered] = useState(false);
  const list = useRef(null);
  const sought = useSettled(text.trim(), 100);
  const found = useLoad(async () => ({ sought, options: await find(sought) }), [sought]);
  const options = found.data?.options ?? [];

  function choose(option) {
    closeDialog();
    onPick(option.value);
  }

  // A quick typist presses Enter before the answer for the last letter has come.
  useEffect(() => {
    if (!isEntered || found.data?.sought !== text.trim()) return;
    setEntered(false);
    if (options[place]) choose(options[place]);
  }, [isEntered, found.data]);

  useEffect(() => {
    list.current.children[place]?.scrollIntoView({ block: "nearest" });
  }, [place]);

  function onKeyDown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && options.length) setPlace((place + step + options.length) % options.length);
    else if (event.key === "Enter") setEntered(true);
    else return;
    event.preventDefault();
  }

  function onInput(event) {
    setText(event.target.value);
    setPlace(0);
  }

  // The first half of a double click may have opened the picker under the pointer.
  const row = (option, index) => html`
    <li
      id="option-${index}"
      role="option"
      aria-selected=${index === place}
      onPointerMove=${() => setPlace(index)}
      onClick=${({ detail }) => detail < 2 && choose(option)}
    >
      ${option.mark}<span class="clip">${option.label}</span>
      <span class="faint clip">${option.note}</span>
    </li>
  `;
  const nothing = found.error
    ? sentence(found.error.message)
    : found.data
      ? "Nothing matches."
      : "Loading…";
  return html`
    <${Dialog} title=${title} kind="picker">
      <label class="picker-input">
        <${Icon} name="search" />
        <input
          role="combobox"
          aria-label=${title}
          aria-expanded="true"
          aria-controls="options"
          aria-activedescendant="option-${place}"
          placeholder="${title}…"
          autocapitalize="off"
          spellcheck=${false}
          value=${text}
          onInput=${onInput}
          onKeyDown=${onKeyDown}
        />
      </label>
      <ul id="options" role="listbox" aria-label="Matches" ref=${list}>
        ${options.map(row)}
      </ul>
      ${options.length === 0 && html`<p class="picker-nothing faint">${nothing}</p>`}
    <//>
  `;
}
