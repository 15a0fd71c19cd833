import { html } from "../lib/ui.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

// Strokes on a grid of 16 by 16.
const PATHS = {
  done: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  crossed: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65h-5.2l-3.65-3.65v-5.2zM6 6l4 4M10 6l-4 4",
  clock: `${RING}M8 4.75v3.25l2.2 1.4`,
  spinner: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  hourglass: "M4 2h8M4 14h8M5 2v2.5l6 7v2.5M11 2v2.5l-6 7v2.5",
  bolt: "M9 1.75l-5.5 7.25h4l-.5 5.25l5.5-7.25h-4z",
  stopped: `${RING}M6.25 6.25h3.5v3.5h-3.5z`,
  skipped: `${RING}M5.5 8h5`,
  paused: `${RING}M6.5 6v4M9.5 6v4`,
  off: `${RING}M3.6 12.4l8.8-8.8`,
  dashed: RING,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  info: `${RING}M8 7.5v3.5M8 5.2v.01`,
  help: `${RING}M6.3 6.4a1.7 1.7 0 1 1 2.6 1.5c-.6.4-.9.7-.9 1.2M8 11.2v.01`,
  play: "M4.5 2.75l8.5 5.25l-8.5 5.25z",
  pause: "M5.5 3v10M10.5 3v10",
  resume: "M3.5 3v10M7 3.25l7 4.75l-7 4.75z",
  edit: "M10.75 2.5l2.75 2.75l-7.75 7.75l-3.5.75l.75-3.5z",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3.5 8.5l3 3l6-7",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 1 0 0-9.5M10.5 10.5l3.25 3.25",
  tag: "M2.25 2.25h5.5l6.25 6.25l-5.5 5.5l-6.25-6.25zM5.25 5.25v.01",
  left: "M10 3.5l-4.5 4.5l4.5 4.5",
  right: "M6 3.5l4.5 4.5l-4.5 4.5",
  again: "M13.5 8a5.5 5.5 0 1 1-1.9-4.15l1.9 1.65M13.5 2.25v3.25h-3.25",
  history: "M2.5 8a5.5 5.5 0 1 0 1.9-4.15l-1.9 1.65M2.5 2.25v3.25h3.25M8 5.5v2.75l1.75 1",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5v-1.25h-8v8h1.25",
  download: "M8 2.25v8M4.75 7.25l3.25 3.25l3.25-3.25M2.75 13.5h10.5",
  trash: "M2.75 4.25h10.5M6 4v-1.75h4v1.75M4 4.5l.6 9.25h6.8l.6-9.25",
  file: "M3.5 1.75h5.5l3.5 3.5v9h-9zM8.75 2v3.5h3.5",
  fit: "M2.25 5.75v-3.5h3.5M10.25 2.25h3.5v3.5M13.75 10.25v3.5h-3.5M5.75 13.75h-3.5v-3.5",
  list: "M6 4h7.5M6 8h7.5M6 12h7.5M2.75 4v.01M2.75 8v.01M2.75 12v.01",
  graph:
    "M1.75 6.25h3.5v3.5h-3.5zM10.75 2h3.5v3.5h-3.5zM10.75 10.5h3.5v3.5h-3.5zM5.25 8h2.75M10.5 3.75h-2.5v8.5h2.5",
  grid: "M2.25 2.25h11.5v11.5h-11.5zM2.25 6h11.5M2.25 10h11.5M6 2.25v11.5M10 2.25v11.5",
  bars: "M2.75 13.5v-4M6.25 13.5v-10.5M9.75 13.5v-6M13.25 13.5v-8.5",
  theme: `${RING}M8 2v12M8 5.5l3-2.5M8 9l5-4.2M8 12.5l6-5`,
};

export const Icon = ({ name }) => html`
  <svg class="icon icon-${name}" viewBox="0 0 16 16" aria-hidden="true">
    <path d=${PATHS[name]} />
  </svg>
`;
