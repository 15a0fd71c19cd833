// What a run was given, and what it gave.

import { get, runPath } from "../../lib/api.js";
import { useTask } from "../../lib/loading.js";
import { html, useEffect, useMemo, useState } from "../../lib/ui.js";
import { size } from "../../lib/words.js";
import { Code, DownloadButton, jsonText } from "../../parts/code.js";
import { Button, CopyButton } from "../../parts/controls.js";
import { Card, ErrorMessage } from "../../parts/surfaces.js";

const FETCHED_UNASKED = 64 * 1024;
const TITLES = {
  output: "Output",
  input: "Input",
  item: "Item",
  failure: "The failure that started it",
  failures: "Failures among its parents",
  parent: "Parent's output",
};

export function Data({ run }) {
  const names = new Set([...Object.keys(TITLES), ...Object.keys(run.sizes)]);
  return [...names]
    .filter((name) => name in run.sizes)
    .map((name) => html`<${Piece} key=${name} run=${run} name=${name} />`);
}

function Piece({ run, name }) {
  const title = TITLES[name] ?? `Output of ${name.replace("parents.", "")}`;
  const isIncluded = (name === "input" || name === "output") && !run.leftOut.includes(name);
  const [value, setValue] = useState(isIncluded ? run[name] : undefined);
  const fetching = useTask(async () =>
    setValue(await get(runPath(run.id, `/data/${encodeURIComponent(name)}`))),
  );
  useEffect(() => {
    if (!isIncluded && run.sizes[name] <= FETCHED_UNASKED) fetching.start();
  }, []);

  // Text of several lines, such as a command's output, is unreadable as one JSON string.
  const isProse = typeof value === "string" && value.includes("\n");
  const text = useMemo(() => (isProse ? value : jsonText(value)), [value]);
  const what = `the ${name}`;
  const tools =
    text === undefined
      ? html`<${Button} kind="plain" busy=${fetching.busy} onClick=${fetching.start}>Show<//>`
      : html`
          <${CopyButton} text=${text} what=${what} />
          <${DownloadButton}
            text=${text}
            file="${run.id}.${name}.${isProse ? "txt" : "json"}"
            what=${what}
          />
        `;
  return html`
    <${Card} title=${title} note=${size(run.sizes[name])} tools=${tools} flush>
      ${text !== undefined && html`<${Code} text=${text} label="${title} text" isJson=${!isProse} />`}
      ${fetching.error && html`<div class="card-body"><${ErrorMessage} error=${fetching.error} /></div>`}
    <//>
  `;
}
