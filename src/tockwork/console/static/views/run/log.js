import { get, runPath } from "../../lib/api.js";
import { FAST_POLL, useLoad } from "../../lib/loading.js";
import { html, useLayoutEffect, useMemo, useRef } from "../../lib/ui.js";
import { isUnfinished } from "../../lib/words.js";
import { DownloadButton } from "../../parts/code.js";
import { CopyButton } from "../../parts/controls.js";
import { Card, Pending } from "../../parts/surfaces.js";

const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;
// In blocks that the browser lays out only when they come into view: a log holds up to 1 MB.
const BLOCK = /(?:[^\n]*\n){1,200}|[^\n]+/g;
const NEAR_THE_END = 24;

export function Log({ run }) {
  const isLive = run.status === "running" && !run.answerBy;
  const log = useLoad(
    () => get(runPath(run.id, "/log")),
    [run.status, isLive],
    isLive && FAST_POLL,
  );
  const text = log.data;
  const blocks = useMemo(() => text?.replace(TERMINAL_CODES, "").match(BLOCK), [text]);
  const element = useRef(null);
  const isFollowing = useRef(true);

  useLayoutEffect(() => {
    if (isFollowing.current) element.current?.scrollTo(0, element.current.scrollHeight);
  }, [text]);
  function onScroll({ target }) {
    isFollowing.current =
      target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_THE_END;
  }

  const tools =
    text &&
    html`
      <${CopyButton} text=${text} what="the log" />
      <${DownloadButton} text=${text} file="${run.id}.log" what="the log" />
    `;
  return html`
    <${Card} title="Log" note=${isLive && !log.error && "live"} tools=${tools} flush>
      ${
        text === null
          ? html`<${Pending} of=${log} rows=${1} />`
          : blocks
            ? html`
                <pre
                  class="code log"
                  tabindex="0"
                  role="log"
                  aria-label="Log text"
                  ref=${element}
                  onScroll=${onScroll}
                >
                ${blocks.map((block) => html`<span>${block}</span>`)}
              </pre>
              `
            : html`<p class="card-note">
                ${isUnfinished(run) ? "Nothing logged yet." : "This run logged nothing."}
              </p>`
      }
    <//>
  `;
}
