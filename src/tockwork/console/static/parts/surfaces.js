// Pages and cards, and the placeholders for content that is loading, missing or failed.

import { links } from "../lib/router.js";
import { classes, html } from "../lib/ui.js";
import { sentence } from "../lib/words.js";
import { Button } from "./controls.js";
import { Icon } from "./icon.js";

/** `trail` is the pairs of text and link that lead here. */
export const Heading = ({ title, trail = [], beside, below, children }) => html`
  <header class="heading">
    <div class="heading-text">
      ${
        trail.length > 0 &&
        html`
          <nav class="trail" aria-label="Breadcrumb">
            ${trail.map(([text, link]) => html`<a href=${link}>${text}</a><${Icon} name="right" />`)}
          </nav>
        `
      }
      <div class="heading-title">
        <h1>${title}</h1>
        ${beside}
      </div>
      ${below}
    </div>
    <div class="actions">${children}</div>
  </header>
`;

export const Card = ({ title, note, tools, flush, children }) => html`
  <section class="card" aria-label=${title}>
    <header>
      <h2>${title}</h2>
      ${note && html`<span class="faint">${note}</span>`}
      ${tools && html`<div class="actions">${tools}</div>`}
    </header>
    ${flush ? children : html`<div class="card-body">${children}</div>`}
  </section>
`;

/** `facts` is pairs of a name and a value. Those without a value are left out. */
export const Facts = ({ facts }) => html`
  <dl class="facts">
    ${facts.map(
      ([name, value]) =>
        value &&
        html`<div>
          <dt>${name}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>
`;

const CALLOUT_ICONS = { bad: "crossed", warn: "warning", quiet: "info" };

export const Callout = ({ tone = "quiet", icon, title, action, children }) => html`
  <div class="callout tone-${tone}" role=${tone === "bad" ? "alert" : undefined}>
    <${Icon} name=${icon ?? CALLOUT_ICONS[tone]} />
    <div class="callout-text">${title && html`<strong>${title}</strong>`}${children}</div>
    ${action && html`<div class="actions">${action}</div>`}
  </div>
`;

export const ErrorMessage = ({ error }) =>
  error && html`<${Callout} tone="bad">${sentence(error.message)}<//>`;

export const Empty = ({ icon, title, action, children }) => html`
  <div class="empty">
    <span class="empty-icon"><${Icon} name=${icon} /></span>
    <h2>${title}</h2>
    ${children && html`<p>${children}</p>`} ${action}
  </div>
`;

/** For a result of `useLoad` that has no data. */
export function Pending({ of: { error, reload }, rows = 6 }) {
  if (!error) {
    return html`
      <div class="skeleton" role="status" aria-label="Loading">
        ${Array.from({ length: rows }, () => html`<div />`)}
      </div>
    `;
  }
  const isMissing = error.status === 404;
  return html`
    <${Empty}
      icon=${isMissing ? "search" : "warning"}
      title=${isMissing ? "Not found" : "This could not be loaded"}
      action=${
        isMissing
          ? html`<${Button} href=${links.jobs()}>Go to the jobs<//>`
          : html`<${Button} icon="again" onClick=${reload}>Try again<//>`
      }
    >
      ${sentence(error.message)}
    <//>
  `;
}

export const Page = ({ kind, children }) =>
  html`<div class=${classes("page", kind)}>${children}</div>`;
