// Answering a run that waits at its callback.

import { post, readInput, runPath } from "../../lib/api.js";
import { announceChange, useSettled } from "../../lib/loading.js";
import { useRole } from "../../lib/session.js";
import { html, useState } from "../../lib/ui.js";
import { Field } from "../../parts/controls.js";
import { ActionButton } from "../../parts/job-actions.js";
import { Card } from "../../parts/surfaces.js";
import { Moment } from "../../parts/times.js";

export function Answer({ run }) {
  const [text, setText] = useState("");
  const { input, problem } = readInput(text);
  const isResting = useSettled(text, 600) === text;
  // A refusal means that someone else was first, which the page should then show.
  const answer = (reject) => () =>
    post(runPath(run.id, "/answer"), { input, reject }).finally(announceChange);
  const mayAnswer = useRole("admin");
  const disabled = Boolean(problem);
  return html`
    <${Card} title="Waiting for an answer" note=${html`until <${Moment} at=${run.answerBy} />`}>
      <div class="stack">
        <${Field}
          label="Answer"
          class="mono"
          rows="3"
          placeholder='{ "note": "Looks right" }'
          hint="Optional JSON, which becomes the callback's output. Reject fails the run."
          error=${isResting && problem}
          value=${text}
          disabled=${!mayAnswer}
          onInput=${setText}
        />
        <div class="actions">
          <${ActionButton} kind="primary" icon="check" disabled=${disabled} work=${answer(false)}
            >Approve<//
          >
          <${ActionButton} icon="close" disabled=${disabled} work=${answer(true)}>Reject<//>
        </div>
      </div>
    <//>
  `;
}
