// The timeline's buckets as times, and its counts as SVG paths one unit wide for each bucket.

import { clockTime, day, HOUR, millis, SECOND } from "../../lib/time.js";

export const sum = (counts) => counts.reduce((total, count) => total + count, 0);

export function scaleOf({ start, end, bucketSeconds, total }) {
  const [first, last, width] = [millis(start), millis(end), bucketSeconds * SECOND];
  const shareOf = (instant) => (millis(instant) - first) / (last - first);
  const startOf = (bucket) => first + bucket * width;

  /** At round times of the viewer's day. A phone has room only for the major ones. */
  function ticks() {
    const every = last - first > 24 * HOUR ? 4 * 60 : last - first > 6 * HOUR ? 60 : 15;
    return total.runs.flatMap((_, bucket) => {
      const at = new Date(startOf(bucket));
      const minutes = at.getHours() * 60 + at.getMinutes();
      const share = shareOf(at);
      if (minutes % every || share < 0.03 || share > 0.97) return [];
      const isMajor = minutes % (every * (every === 15 ? 2 : 3)) === 0;
      return [{ share, isMajor, isDay: !minutes, label: minutes ? clockTime(at) : day(at) }];
    });
  }
  /** From one bucket to another, as the API's filters take it. */
  const periodOf = (bucket, through = bucket) => ({
    since: new Date(startOf(bucket)).toISOString(),
    until: new Date(startOf(through + 1) - 1).toISOString(),
  });
  return { size: total.runs.length, shareOf, startOf, periodOf, ticks };
}

/** Bars on a height of 100. `extent(bucket)` gives the bottom and the top of one, from below. */
export function barsPath(size, extent) {
  let path = "";
  for (let bucket = 0; bucket < size; bucket++) {
    const [bottom, top] = extent(bucket);
    if (top > bottom) path += `M${bucket + 0.1} ${100 - bottom}h.8V${100 - top}h-.8z`;
  }
  return path;
}
