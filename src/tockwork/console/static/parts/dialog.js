// One modal dialog at a time. The browser keeps the focus inside it, and gives it back after.

import { useTask } from "../lib/loading.js";
import { route } from "../lib/router.js";
import { classes, html, shared, useLayoutEffect, useRef } from "../lib/ui.js";
import { Button, GuardedButton } from "./controls.js";
import { ErrorMessage } from "./surfaces.js";

const shown = shared(null);

export const openDialog = shown.set;

export function closeDialog() {
  document.querySelector(".dialog")?.close();
  shown.set(null);
}

export function DialogPlace() {
  useLayoutEffect(closeDialog, [route.use().path]);
  return shown.use();
}

export function Dialog({ title, kind, children }) {
  const element = useRef(null);
  useLayoutEffect(() => element.current.showModal(), []);
  // A stray click must not discard what was typed into a form.
  function closeFromBackdrop({ target }) {
    if (target === element.current && !target.querySelector("form")) closeDialog();
  }
  return html`
    <dialog
      ref=${element}
      class=${classes("dialog", kind)}
      aria-label=${title}
      onCancel=${closeDialog}
      onPointerDown=${closeFromBackdrop}
    >
      <div class="dialog-body">
        <h2>${title}</h2>
        ${children}
        <${Button} kind="plain dialog-close" icon="close" label="Close" onClick=${closeDialog} />
      </div>
    </dialog>
  `;
}

/** Closes once `onSubmit` has succeeded, and otherwise shows why it did not. */
export function FormDialog({
  title,
  verb,
  kind = "primary",
  ready = true,
  needs,
  onSubmit,
  children,
}) {
  const task = useTask(async () => {
    const own = shown.get();
    await onSubmit();
    if (shown.get() === own) closeDialog();
  });
  function submit(event) {
    event.preventDefault();
    if (ready) task.start();
  }
  return html`
    <${Dialog} title=${title}>
      <form class="stack" onSubmit=${submit}>
        ${children}
        <${ErrorMessage} error=${task.error} />
        <footer class="actions">
          <${Button} onClick=${closeDialog}>Cancel<//>
          <${GuardedButton}
            type="submit"
            needs=${needs}
            kind=${kind}
            disabled=${!ready}
            busy=${task.busy}
            >${verb}<//
          >
        </footer>
      </form>
    <//>
  `;
}
