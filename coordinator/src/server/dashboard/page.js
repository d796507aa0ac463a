// Draws the dashboard. Text from runs and workers is only ever set as text.
"use strict";

const REFRESH_MILLISECONDS = 1500;
// `fetch` refuses an address with a password in it. The browser remembers the password anyway.
const root = Object.assign(new URL(".", document.currentScript.src), { username: "", password: "" });
const runId = location.pathname.slice(root.pathname.length).match(/^runs\/(\w+)$/)?.[1];
const byId = (id) => document.getElementById(id);
const count = (number) => Math.round(number).toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const gibibytes = (bytes) => (bytes / 2 ** 30).toFixed(1);
const joined = (parts) => parts.filter(Boolean).join(" · ");

function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// Text that stays the same is left alone, so that a selection in it survives.
function write(element, text, className = element.className) {
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

// Rows are kept by key and updated in place, so that focus stays where it is.
function list(parent, items, keyOf, tags, update) {
  const keys = new Set(items.map(keyOf));
  for (const row of [...parent.children]) if (!keys.has(row.dataset.key)) row.remove();
  const rows = new Map([...parent.children].map((row) => [row.dataset.key, row]));
  let next = parent.firstElementChild;
  items.forEach((item, index) => {
    let row = rows.get(keyOf(item, index));
    if (!row) {
      row = document.createElement("li");
      row.dataset.key = keyOf(item, index);
      row.append(...tags.map((tag) => document.createElement(tag)));
    }
    if (row === next) next = next.nextElementSibling;
    else parent.insertBefore(row, next);
    update(item, ...row.children);
  });
}

function bar(element, label, value, max) {
  Object.assign(element, { max: Math.max(max, 1), value, ariaLabel: label });
}

function showRun(run, link, origin, status, progress, failures) {
  const isLive = run.state === "live";
  write(link, run.label || "A run");
  link.href = new URL(`runs/${run.id}`, root);
  const start = new Date(run.start_seconds * 1000);
  write(origin, joined([
    run.user,
    run.pull_request && `pull request ${run.pull_request}`,
    run.branch,
    run.commit.slice(0, 10),
    start.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
  ]), "dim");
  write(status, joined([
    run.state === "stopped" && "Stopped early",
    run.state !== "complete" && `${count(run.decided)} of ${count(run.selected)}`,
    run.failed > 0 && `${count(run.failed)} failed`,
    `${count(run.passed)} passed`,
    run.cached > 0 && `${count(run.cached)} cached`,
    duration(run.elapsed_seconds),
    isLive && run.seconds_left !== null && `about ${duration(run.seconds_left)} left`,
  ]), run.failed > 0 ? "bad" : run.state === "complete" ? "good" : "");
  if (!progress) return;
  bar(progress, "Tests decided", run.decided, run.selected);
  const more = run.failed - run.failures.length;
  const lines = run.failures.map((test) => [`${test.code}: ${test.name}`, test.cause]);
  if (more > 0) lines.push([`and ${count(more)} more`, ""]);
  failures.className = "failures";
  list(failures, lines, (_, index) => `${index}`, ["p", "p"], ([name, cause], first, second) => {
    write(first, name);
    write(second, cause, "dim");
  });
}

function showWorker(worker, name, load, progress, platform) {
  write(name, worker.name, "name");
  const busy = `${worker.busy_slots} of ${counted(worker.slots, "slot")} busy`;
  const state = worker.reason === null ? worker.state : `${worker.state}: ${worker.reason}`;
  write(load, joined([worker.state !== "active" && state, busy, `${count(worker.finished)} done`]),
    worker.reason === null ? "" : "bad");
  bar(progress, "Busy slots", worker.busy_slots, worker.slots);
  write(platform, Object.entries(worker.platform).map((pair) => pair.join("=")).join(" "), "dim");
}

function showFlaky(test, fold) {
  if (!fold.firstChild) fold.append(document.createElement("summary"), document.createElement("pre"));
  const rate = Math.round((100 * test.flaky_runs) / test.runs);
  write(fold.firstChild, `${test.name} · flaky in ${count(test.flaky_runs)} of ${counted(test.runs, "run")} (${rate}%)`);
  write(fold.lastChild, test.log);
}

function showLive(runs) {
  list(byId("live"), runs, (run) => run.id, ["a", "p", "p", "progress", "ul"], showRun);
}

function showFleet(fleet) {
  const focused = document.activeElement.href;
  byId("fleet").hidden = false;
  showLive(fleet.live);
  list(byId("finished"), fleet.finished, (run) => run.id, ["a", "p", "p"], showRun);
  list(byId("workers"), fleet.workers, (worker) => worker.name, ["p", "p", "progress", "p"], showWorker);
  list(byId("flaky"), fleet.flaky, (test) => test.name, ["details"], showFlaky);
  const hidden = fleet.worker_count - fleet.workers.length;
  write(byId("load"), fleet.worker_count === 0 ? "" : joined([
    `${counted(fleet.worker_count, "worker")}, with ${count(fleet.busy_slots)} of ${counted(fleet.slots, "slot")} busy`,
    hidden > 0 && `${count(hidden)} not shown`,
  ]));
  const { passes, hits, saved_seconds, stored_bytes, limit_bytes } = fleet.cache;
  const rate = `${Math.floor((100 * hits) / passes)}% of the passes in the last ` +
    `${counted(fleet.finished.length, "run")} came from a cache, which saved ${duration(saved_seconds)} of machine time. `;
  write(byId("cache"), `${passes > 0 ? rate : ""}Stored files take ${gibibytes(stored_bytes)} of ${gibibytes(limit_bytes)} GiB.`);
  // A run that ends moves to the other list, and takes the focus along.
  if (focused && document.activeElement === document.body) {
    [...document.links].find((link) => link.href === focused)?.focus({ preventScroll: true });
  }
}

function showOneRun(run) {
  if (run.has_report) return location.reload();
  write(byId("live-heading"), run.state === "live" ? "Running now" : "This run left no report");
  showLive([run]);
}

async function refresh() {
  try {
    const response = await fetch(new URL(runId ? `api/runs/${runId}` : "api/fleet", root));
    if (response.ok) (runId ? showOneRun : showFleet)(await response.json());
    write(byId("trouble"), response.ok ? "" : await response.text());
  } catch {
    write(byId("trouble"), "The coordinator does not answer. This page may be out of date.");
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

refresh();
