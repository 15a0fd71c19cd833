// A text area for YAML, with line numbers on which problems are marked.

import { classes, html, useRef } from "../../lib/ui.js";
import { sentence } from "../../lib/words.js";
import { FieldNote } from "../../parts/controls.js";
import { withText } from "./body.js";

const FEWEST_ROWS = 8;

export function YamlBox({ body, problems: given, onChange }) {
  const { text } = body;
  const area = useRef(null);
  const lines = text.split("\n");
  // An unclosed bracket or quote is reported after the last line.
  const problems = given.map((one) => ({
    ...one,
    line: one.line && Math.min(one.line, lines.length),
  }));
  problems.sort((one, other) => one.line - other.line);
  const wrong = new Set(problems.map(({ line }) => line));

  const onInput = ({ target, inputType }) =>
    onChange(withText(body, target.value, inputType !== "insertFromPaste"));
  function selectLine(line) {
    const start = lines.slice(0, line - 1).join("\n").length + (line > 1 ? 1 : 0);
    area.current.focus();
    area.current.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  }
  const link = (line) =>
    html`<button type="button" class="link" onClick=${() => selectLine(line)}>
      Line ${line}
    </button>`;
  const note = ({ line, field, message }) => [
    line && [link(line), " "],
    field ? [html`<code>${field}</code>`, `: ${message}`] : sentence(message),
  ];
  return html`
    <div class="yaml">
      <div class="yaml-lines" aria-hidden="true">
        ${lines.map((_, index) => html`<div class=${classes(wrong.has(index + 1) && "wrong")}>${index + 1}</div>`)}
      </div>
      <textarea
        ref=${area}
        aria-label="YAML"
        aria-invalid=${problems.length > 0}
        aria-describedby="yaml-problems"
        autocapitalize="off"
        spellcheck=${false}
        wrap="off"
        rows=${Math.max(lines.length + 1, FEWEST_ROWS)}
        value=${text}
        readonly=${body.ahead === "keys"}
        onInput=${onInput}
        onKeyDown=${keepIndentation}
        onBlur=${() => body.isTyping && onChange({ ...body, isTyping: false })}
      />
    </div>
    <div id="yaml-problems" class="yaml-problems">
      ${problems.map((problem) => html`<${FieldNote} error=${note(problem)} />`)}
    </div>
  `;
}

/** Tab is left alone, since keyboards need it to leave. */
function keepIndentation(event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const line = event.target.value.slice(0, event.target.selectionStart).split("\n").at(-1);
  const indent = /^ *(- )?/.exec(line)[0].length + (/:( [|>])?$/.test(line) ? 2 : 0);
  // The only way to insert text that Undo can take back.
  if (document.execCommand("insertText", false, `\n${" ".repeat(indent)}`)) event.preventDefault();
}
