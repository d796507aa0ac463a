const data = JSON.parse(document.getElementById("data").textContent);
const tests = data.tests;
const find = (selector) => document.querySelector(selector);
const number = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

// Strings become text nodes, so nothing that a test printed is read as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function showInPages(parent, items, pageSize, render) {
  let shown = 0;
  const more = make("button", "");
  more.onclick = () => {
    more.before(...items.slice(shown, shown + pageSize).flatMap(render));
    shown += pageSize;
    more.hidden = shown >= items.length;
    more.textContent = more.hidden ? "" : `Show more (${number(items.length - shown)} left)`;
  };
  parent.replaceChildren(more);
  more.onclick();
}

function renderCheck({ place, message, rows }) {
  // Every second piece of a line differs from the other line.
  const mark = (piece, index) => (index % 2 ? make("mark", "", piece) : piece);
  const cells = rows.map(([label, pieces]) => make("div", "", make("small", "", label), make("pre", "", ...pieces.map(mark))));
  return [make("p", "", make("code", "", place), " ", message), make("div", "compare", ...cells)];
}

function namesAfter(text, names) {
  return make("p", "names", text, ...names.flatMap((name) => [" ", make("code", "", name)]));
}

function renderFailure(failure, verdict = "failed") {
  const marks = failure.marks.map((mark) => make("span", "badge", mark));
  const card = make("article", marks.length ? "known" : "");
  card.append(make("h4", "", make("span", verdict, failure.code), make("span", "", failure.name), ...marks));
  if (failure.error.length) card.append(make("pre", "", failure.error.join("\n")));
  if (failure.changedFunctions.length) card.append(namesAfter("It enters code that changed:", failure.changedFunctions));
  card.append(...failure.checks.flatMap(renderCheck));
  if (failure.moreChecks) card.append(make("p", "muted", `${failure.moreChecks} more in the log`));
  const commands = failure.commands.flatMap(([label, command]) => [
    make("dt", "", label),
    make("dd", "", make("code", "", command)),
  ]);
  const log = make("details", "", make("summary", "", "Log"), make("pre", "", failure.log));
  card.append(make("dl", "", ...commands), log);
  return card;
}

function searchedTextOf(failure) {
  return (failure.searched ??= [failure.code, failure.name, ...failure.marks, failure.log].join(" ").toLowerCase());
}

function showFailures(matches) {
  const entries = [];
  let inSharedCause = false;
  for (const group of data.groups) {
    const members = group.filter((failure) => matches(searchedTextOf(failure)));
    if (!members.length) continue;
    const shared = members.length > 1;
    const heading = shared ? `${number(members.length)} tests fail alike` : inSharedCause && "Other failures";
    members.forEach((failure, index) => entries.push({ failure, heading: index === 0 && heading }));
    inSharedCause = shared;
  }
  find("#failures").hidden = !entries.length;
  find("#failures h2").textContent = `Failures (${number(entries.length)})`;
  showInPages(find("#failures div"), entries, 25, ({ failure, heading }) =>
    heading ? [make("h3", "", heading), renderFailure(failure)] : [renderFailure(failure)]);
}

function showFailedAttempts(matches) {
  const attempts = data.failedAttempts.filter((attempt) => matches(searchedTextOf(attempt)));
  find("#failed-attempts").hidden = !attempts.length;
  find("#failed-attempts h2").textContent = `Passed only without shortcuts (${number(attempts.length)})`;
  showInPages(find("#failed-attempts div"), attempts, 25, (attempt) => renderFailure(attempt, "passed"));
}

function renderRow(test) {
  const code = tests.codes[tests.code[test]];
  const time = tests.cached[test] ? "cached" : tests.time[test] === null ? "" : duration(tests.time[test]);
  return make("div", "row", make("span", code.verdict, code.name), make("span", "", tests.name[test]), make("span", "", time));
}

const everyTest = tests.name.map((_, test) => test);
const slowestFirst = everyTest
  .filter((test) => tests.time[test] > 0 && !tests.cached[test])
  .sort((a, b) => tests.time[b] - tests.time[a]);
let searchedText;

function search() {
  const words = find("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (text) => words.every((word) => text.includes(word));
  let isShown = () => true;
  if (words.length) {
    searchedText ??= everyTest.map((test) => `${tests.codes[tests.code[test]].name} ${tests.name[test]}`.toLowerCase());
    const shown = searchedText.map(matches);
    isShown = (test) => shown[test];
  }
  showFailures(matches);
  showFailedAttempts(matches);
  find("#timeline").hidden = words.length > 0;
  const slowest = slowestFirst.filter(isShown);
  find("#slowest").hidden = !slowest.length;
  showInPages(find("#slowest div"), slowest, 10, renderRow);
  const listed = everyTest.filter(isShown);
  find("#tests h2").textContent = `${words.length ? "Matching" : "All"} tests (${number(listed.length)})`;
  showInPages(find("#tests div"), listed, 100, renderRow);
}

document.title = find("#title").textContent = data.title;
for (const verdict of ["failed", "passed", "skipped"]) {
  const count = data.counts[verdict];
  find("#counts").append(make("span", count ? verdict : "muted", `${number(count)} ${verdict}`));
}
if (data.failedAttempts.length) {
  find("#counts").append(make("span", "held", `${number(data.failedAttempts.length)} passed only without shortcuts`));
}
if (data.cached) find("#counts").append(make("span", "muted", `${number(data.cached)} cached`));
if (data.byFunction) find("#counts").append(make("span", "muted", `${number(data.byFunction)} of them by function`));
find("#warning").after(...data.notes.map(([text, names]) => namesAfter(text, names)));
find("#counts").append(make("span", "muted", duration(data.elapsed * 1000)));
find("#warning").textContent = data.warning;
find("#warning").hidden = !data.warning;
find("#search").oninput = search;
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === find("#search")) return;
  event.preventDefault();
  find("#search").focus();
});
search();
showTimeline(find("#timeline"), tests);
