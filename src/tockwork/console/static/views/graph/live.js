// Keeping an open graph true: its jobs' states, its edges, and a pipeline run shown on it.

import { get, getJobs, runPath } from "../../lib/api.js";
import { isSame } from "../../lib/definition.js";
import { SLOW_POLL, useLoad } from "../../lib/loading.js";

const MOST_POLLED = 240;
const RUNS_PER_POLL = 200;

/**
 * Polls the jobs that are in sight, and gives a function from a name to the latest of its job.
 * Calls `onOutdated` when one of them is gone, or has other edges than the graph shows.
 */
export function useLiveStates(graph, namesInSight, onOutdated) {
  async function load(previous) {
    const drawn = new Map(graph.nodes.map((job) => [job.name, job]));
    if (!previous) return drawn;
    const names = namesInSight().slice(0, MOST_POLLED);
    const fresh = await getJobs(names, 1);
    const isRewired = (job) => job.edgesDigest !== drawn.get(job.name).edgesDigest;
    if (fresh.length < names.length || fresh.some(isRewired)) await onOutdated();
    const changed = fresh.filter((job) => !isSame(job, previous.get(job.name)));
    return new Map([...previous, ...changed.map((job) => [job.name, job])]);
  }
  const live = useLoad(load, [graph], SLOW_POLL / 2).data;
  return (name) => live?.get(name) ?? graph.nodes.find((job) => job.name === name);
}

// Of a job's runs in a pipeline run, the first of these that any has gives the job its colour.
const URGENCY = "failed timedOut interrupted running queued cancelled skipped succeeded".split(" ");

const NOT_RUN = { state: "notRun", counts: {} };

/** The pipeline run that a run belongs to. Its `shareOf` gives what a job did in it. */
export function usePipelineRun(run) {
  async function load() {
    if (!run) return null;
    const pipeline = await get(runPath(run, "/pipeline"));
    const shares = new Map();
    for (const [job, lines] of Map.groupBy(pipeline.tree, (line) => line.job)) {
      const counts = pipeline.counts[job] ?? {};
      const state = URGENCY.find((status) => counts[status]) ?? "waiting";
      const line = lines.find((one) => one.counts[state]) ?? lines[0];
      shares.set(job, { state, counts, run: line.run, error: line.error });
    }
    return { ...pipeline, shareOf: (job) => shares.get(job) ?? NOT_RUN };
  }
  /** The server reads every run in it, so a large one is asked for less often. */
  function pace({ counts, status }) {
    const runs = Object.values(counts)
      .flatMap(Object.values)
      .reduce((sum, count) => sum + count, 0);
    // One that has ended can still be repaired from elsewhere.
    return SLOW_POLL * Math.max(1, runs / RUNS_PER_POLL) * (status === "running" ? 1 : 5);
  }
  return useLoad(load, [run], run ? pace : null);
}
