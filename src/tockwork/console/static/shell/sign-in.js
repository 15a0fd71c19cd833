import { hasBeenRefused, signIn } from "../lib/session.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";
import { Button, Field } from "../parts/controls.js";

/** A modal dialog, since only that can stand above another that is open. */
export function SignIn() {
  const [text, setText] = useState("");
  const element = useRef(null);
  const show = () => element.current?.showModal();
  useLayoutEffect(show, []);
  function submit(event) {
    event.preventDefault();
    // The whole link will do, and so will the value as server.json quotes it.
    const given = text.split("#token=").at(-1);
    signIn(given.replace(/[\s",]/g, ""));
  }
  return html`
    <dialog class="sign-in" aria-label="Sign in" ref=${element} onClose=${show}>
      <form class="card stack" onSubmit=${submit}>
        <img src="icon.svg" alt="" />
        <h1>Sign in to Tockwork</h1>
        <p class="soft">
          Run <code>tockwork console</code> to open a link that signs you in, or paste the token
          from <code>server.json</code> in the state folder.
        </p>
        <${Field}
          label="Token"
          type="password"
          required
          autofocus
          value=${text}
          onInput=${setText}
          error=${hasBeenRefused() && !text && "The server did not accept the last token."}
        />
        <${Button} type="submit" kind="primary">Sign in<//>
      </form>
    </dialog>
  `;
}
