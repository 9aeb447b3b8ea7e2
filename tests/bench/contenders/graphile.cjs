// The steps of the other contenders, for graphile-worker: node graphile.cjs STEP ARGUMENTS_AS_JSON
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");
const { Client } = require("pg");

const [step, given] = process.argv.slice(2);
const { url, count, size, batch = null, groups = 0 } = JSON.parse(given);
const where = new URL(url.replace("@/", "@socket/"));
const connectionString = `postgresql://postgres@${encodeURIComponent(where.searchParams.get("host"))}${where.pathname}`;
const shared = { connectionString, logger: new Logger(() => () => {}) };
// What its docs advise for throughput. With the local queue on, jobs of one named queue overlap, so groups go without.
const TUNED = {
  completeJobBatchDelay: 0, failJobBatchDelay: 0,
  ...(groups ? { concurrentJobs: batch, maxPoolSize: batch + 1 }
             : { concurrentJobs: 24, maxPoolSize: 25, localQueue: { size: batch } }),
};

function send(utils, start, length) {
  if (length === 1) return utils.addJob("noop", { n: start });
  const spec = (n) => ({ identifier: "noop", payload: { n }, ...(groups ? { queueName: String(n % groups) } : {}) });
  return utils.addJobs(Array.from({ length }, (_, offset) => spec(start + offset)));
}

const cpuSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
const pace = (ms, cpu) => ({ rate: (1000 * count) / ms, s: ms / 1000, "µs own": (1e6 * (cpuSeconds() - cpu)) / count });

const steps = {
  async install(utils) {
    await utils.migrate();
  },
  async fill(utils) {
    for (let start = 0; start < count; start += 10000) await send(utils, start, Math.min(10000, count - start));
  },
  async drain() {
    const sql = new Client({ connectionString });
    await sql.connect();
    let began, cpu, asked, left = count;
    await new Promise((allStarted) => {
      const noop = () => {
        began ??= performance.now();
        cpu ??= cpuSeconds();
        if (--left === 0) allStarted();
      };
      run({ ...shared, taskList: { noop }, preset: { worker: batch ? TUNED : {} } });
    });
    for (;;) {
      asked = performance.now();
      if (!(await sql.query("SELECT FROM graphile_worker._private_jobs LIMIT 1")).rowCount) break;
      await sleep(2);
    }
    return pace(asked - began, cpu);
  },
  async enqueue(utils) {
    await send(utils, 0, size);
    const began = performance.now(), cpu = cpuSeconds();
    for (let start = 0; start < count; start += size) await send(utils, start, Math.min(size, count - start));
    return pace(performance.now() - began, cpu);
  },
  async turns(utils) {
    for await (const line of createInterface({ input: process.stdin })) {
      const began = performance.now(), cpu = cpuSeconds();
      let jobs = 0, took;
      while ((took = (performance.now() - began) / 1000) < Number(line)) await send(utils, jobs++, 1);
      console.log(JSON.stringify([jobs, took, cpuSeconds() - cpu]));
    }
  },
  async latency(utils) {
    let started;
    await run({ ...shared, taskList: { noop: () => started(performance.now()) } });
    await sleep(1000);
    const took = [];
    for (let n = 0; n < count + 10; n++) {
      const start = new Promise((resolve) => (started = resolve));
      const began = performance.now();
      await send(utils, n, 1);
      took.push((await start) - began);
      await sleep(15 + 30 * Math.random());
    }
    const sorted = took.slice(10).sort((a, b) => a - b);
    // As Python's statistics.quantiles does it.
    const cut = (share) => {
      const place = share * (count + 1) - 1, below = Math.min(Math.floor(place), count - 2);
      return sorted[below] + (place - below) * (sorted[below + 1] - sorted[below]);
    };
    return { p50: cut(0.5), p99: cut(0.99) };
  },
};

makeWorkerUtils(shared).then(steps[step]).then((findings) => {
  const megabytes = /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1] / 1024;
  console.log(JSON.stringify({ ...findings, megabytes }));
  process.exit();
});
