const data = JSON.parse(document.getElementById("data").textContent);
const tests = data.tests;
const find = (selector) => document.querySelector(selector);
const number = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const everyFailure = [...data.groups.flat(), ...data.failedAttempts];
const failuresByName = Map.groupBy(everyFailure, (failure) => failure.name);
// With no more failures than this, folding would only cost a click.
const MOST_UNFOLDED = 3;
const MOST_UNFOLDED_MATCHES = 25;

function showInPages(parent, items, pageSize, render) {
  let shown = 0;
  const more = make("button", "more");
  const showMore = () => {
    const added = items.slice(shown, shown + pageSize).map(render);
    more.before(...added);
    shown += pageSize;
    more.hidden = shown >= items.length;
    more.textContent = more.hidden ? "" : `Show more (${number(items.length - shown)} left)`;
    return added[0];
  };
  // The keyboard goes on from the first of the new items.
  more.onclick = () => Object.assign(showMore(), { tabIndex: -1 }).focus();
  parent.replaceChildren(more);
  showMore();
}

function searchedTextOf(failure) {
  return (failure.searched ??= [failure.code, failure.name, ...failure.marks, failure.log].join(" ").toLowerCase());
}

// Its cards are made only once it is unfolded.
function renderCause(members, words, isOpen) {
  const [first] = members;
  const who = members.length > 1 ? `${number(members.length)} tests fail alike` : first.name;
  const marks = [...new Set(members.flatMap((failure) => failure.marks))].slice(0, 3);
  const summary = make("summary", "", make("strong", "", who), " ", ...marks.map((mark) => make("span", "badge", mark)), " ", make("code", "", first.cause));
  const cards = make("div", "");
  const cause = make("details", "cause", summary, cards);
  cause.ontoggle = () => cards.firstChild || showInPages(cards, members, 25, (failure) => renderFailure(failure, words));
  if ((cause.open = isOpen)) cause.ontoggle();
  return cause;
}

function showFailures(matches, words) {
  const groups = data.groups.map((group) => group.filter((failure) => matches(searchedTextOf(failure))));
  const count = groups.flat().length;
  find("#failures").hidden = !count;
  find("#failures h2").textContent = `Failures (${number(count)})`;
  const isOpen = (index) => count <= MOST_UNFOLDED || (words.length > 0 && index < MOST_UNFOLDED_MATCHES);
  showInPages(find("#failures > div"), groups.filter((group) => group.length), 2000,
    (group, index) => renderCause(group, words, isOpen(index)));

  const attempts = data.failedAttempts.filter((attempt) => matches(searchedTextOf(attempt)));
  find("#failed-attempts").hidden = !attempts.length;
  find("#failed-attempts h2").textContent = `Passed only without shortcuts (${number(attempts.length)})`;
  showInPages(find("#failed-attempts > div"), attempts, 25, (attempt) => renderFailure(attempt, words));

  const cut = everyFailure.filter((failure) => failure.isCut).length;
  find("#cut-logs").hidden = !words.length || !cut;
  find("#cut-logs").textContent = `${number(cut)} of the logs ${cut === 1 ? "was" : "were"} cut to fit this page, so the search may miss a match.`;
}

function renderRow(test) {
  const [code, name] = [tests.codes[tests.code[test]], tests.name[test]];
  const time = tests.cached[test] ? "cached" : tests.time[test] === null ? "" : duration(tests.time[test]);
  const worker = tests.lanes[tests.lane[test]]?.worker ?? "";
  return make("div", "row", make("span", code.verdict, code.name), make("span", "", failuresByName.has(name) ? linkToFailure(name) : name),
    make("span", "muted", worker), make("span", "", time));
}

const everyTest = tests.name.map((_, test) => test);
const slowestFirst = everyTest
  .filter((test) => tests.time[test] > 0 && !tests.cached[test])
  .sort((a, b) => tests.time[b] - tests.time[a]);
let searchedText;
let listedQuery;

function showLists(query) {
  listedQuery = query;
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (text) => words.every((word) => text.includes(word));
  let isShown = () => true;
  if (words.length) {
    searchedText ??= everyTest.map((test) => `${tests.codes[tests.code[test]].name} ${tests.name[test]}`.toLowerCase());
    const shown = searchedText.map(matches);
    isShown = (test) => shown[test];
  }
  showFailures(matches, words);
  find("#timeline").hidden = words.length > 0;
  const slowest = slowestFirst.filter(isShown);
  find("#slowest").hidden = !slowest.length;
  showInPages(find("#slowest div"), slowest, 10, renderRow);
  const listed = everyTest.filter(isShown);
  find("#tests h2").textContent = `${words.length ? "Matching" : "All"} tests (${number(listed.length)})`;
  showInPages(find("#tests div"), listed, 100, renderRow);
}

// The address says what is shown: `#q=WORDS` a search, and `#test=NAME` one failure.
let leftList = null;
function showAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const [name, query] = [address.get("test"), address.get("q") ?? ""];
  if (name !== null && !find("#lists").hidden) leftList = { focused: document.activeElement, top: scrollY };
  find("#lists").hidden = name !== null;
  find("#one").hidden = name === null;
  if (name !== null) {
    const cards = failuresByName.get(name)?.map((failure) => renderFailure(failure, []));
    cards?.forEach((card) => (card.querySelector("details").open = true));
    find("#one div").replaceChildren(...(cards ?? [make("p", "", `${name} has no failure in this run.`)]));
    Object.assign(find("#one div"), { tabIndex: -1 }).focus({ preventScroll: true });
    return scrollTo(0, 0);
  }
  find("#search").value = query;
  if (query !== listedQuery) {
    showLists(query);
  } else if (leftList) {
    leftList.focused.focus({ preventScroll: true });
    scrollTo(0, leftList.top);
  }
  leftList = null;
}

document.title = find("#title").textContent = data.title;
const addCount = (className, text) => find("#counts").append(make("span", className, text));
for (const verdict of ["failed", "passed", "skipped"]) {
  const count = data.counts[verdict];
  addCount(count ? verdict : "muted", `${number(count)} ${verdict}${verdict === "failed" && data.tally ? `: ${data.tally}` : ""}`);
}
if (data.failedAttempts.length) addCount("held", `${number(data.failedAttempts.length)} passed only without shortcuts`);
if (data.cached) addCount("muted", `${number(data.cached)} cached`);
if (data.byFunction) addCount("muted", `${number(data.byFunction)} of them by function`);
addCount("muted", duration(data.elapsed * 1000));
if (data.commit) addCount("muted", `at ${data.commit}`);
find("#warning").after(...data.notes.map(([text, names]) => namesAfter(text, names)));
find("#warning").textContent = data.warning;
find("#warning").hidden = !data.warning;

// Typing replaces the address, so that Back does not go through each letter.
find("#search").oninput = ({ target }) => {
  history.replaceState(null, "", `#${target.value ? new URLSearchParams({ q: target.value }) : ""}`);
  leftList = null;
  showAddress();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === find("#search")) return;
  event.preventDefault();
  find("#search").focus();
});
addEventListener("hashchange", showAddress);
// What gets the focus must not lie under the header.
const keepClear = () => (document.documentElement.style.scrollPaddingTop = `${find("header").offsetHeight + 12}px`);
new ResizeObserver(keepClear).observe(find("header"));
showAddress();
showTimeline(find("#timeline"), tests, data.otherAttempts);
