// What the forms call the schema's keys. A key that is not here shows its name and description.

export const ACTIONS = {
  shell: "Run a command",
  python: "Call a Python function",
  http: "Make an HTTP request",
  lambda: "Invoke a Lambda function",
  aws: "Call an AWS API",
  switch: "Choose a branch",
  value: "Give a value",
  wait: "Wait",
  callback: "Wait for an approval",
};

const ROLE = { hint: "The ARN of an IAM role to assume." };
const REGION = { placeholder: "eu-north-1" };

/** By an action's kind or a job's key, and then by key. */
export const WORDING = {
  shell: {
    command: { rows: 2, class: "mono", hint: "The run fails unless it exits with status 0." },
    shell: { placeholder: "sh" },
    env: { label: "Environment" },
    cwd: { label: "Folder", placeholder: "The job's own" },
  },
  python: {
    call: {
      wide: true,
      label: "Function",
      placeholder: "tasks:send_report",
      hint: "As module:function.",
    },
    with: { label: "Arguments" },
    fresh: { label: "New process for each run" },
  },
  http: {
    url: { wide: true, label: "URL", placeholder: "https://example.com/hook" },
    method: { placeholder: "Such as GET or POST" },
    json: { label: "JSON", placeholder: '{"text": "Hello"}' },
    body: { hint: "In place of JSON." },
    sign: { label: "Signing secret", hint: "The name of a stored secret." },
    followAsGet: { label: "Follow a redirect as GET" },
  },
  lambda: {
    function: { wide: true, hint: "Its name or its ARN." },
    role: ROLE,
    region: REGION,
    wait: { label: "Wait for the result" },
  },
  aws: {
    service: { placeholder: "sqs" },
    operation: { placeholder: "SendMessage" },
    with: { label: "Parameters" },
    role: ROLE,
    region: REGION,
  },
  switch: {
    cases: { hint: "The first case that is true names the branch." },
    when: { placeholder: "$parent.total > 100", class: "mono" },
    default: { label: "Otherwise", hint: "The branch if no case is true." },
  },
  wait: {
    for: { placeholder: "10m" },
    at: { label: "Or until", placeholder: "2030-01-31 09:00" },
  },
  callback: { timeout: { label: "Wait at most", placeholder: "2d" } },
  job: {
    description: { wide: true, placeholder: "What this job is for" },
    timeout: { placeholder: "5m" },
  },
  retry: {
    count: { label: "Retries", placeholder: "None", hint: "Further attempts after a failure." },
    delays: { label: "Waits between", placeholder: "1m, 5m, 15m" },
  },
  notify: {
    to: { label: "Tell", wide: true, placeholder: "ops@example.com" },
    on: { label: "Occasions", hint: "", usual: ["failed", "recovered", "overdue", "waiting"] },
    after: { label: "After failures" },
  },
};

/** Without a count, a job is retried once for each wait. */
export function retryWording(retry) {
  const waits = [retry?.delays ?? []].flat().length;
  if (!waits) return WORDING.retry;
  const count = { ...WORDING.retry.count, placeholder: `${waits}, one for each wait` };
  return { ...WORDING.retry, count };
}
