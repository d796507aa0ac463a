// Strings become text nodes, so nothing that a test printed is read as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function linkToFailure(name) {
  return Object.assign(make("a", "", name), { href: `#${new URLSearchParams({ test: name })}` });
}

function namesAfter(text, names) {
  return make("p", "names", text, ...names.flatMap((name) => [" ", make("code", "", name)]));
}

function renderCheck({ place, message, rows }) {
  // Every second piece of a line differs from the other line.
  const mark = (piece, index) => (index % 2 ? make("mark", "", piece) : piece);
  const cells = rows.map(([label, pieces]) => make("div", "", make("small", "", label), make("pre", "", ...pieces.map(mark))));
  return [make("p", "", make("code", "", place), " ", message), make("div", "compare", ...cells)];
}

// `navigator.clipboard` is missing on a page that is served without TLS.
function copyButton(label, command) {
  const button = make("button", "copy", "Copy");
  button.ariaLabel = `Copy: ${label}`;
  button.onclick = () => {
    document.oncopy = (event) => {
      event.clipboardData.setData("text/plain", command);
      event.preventDefault();
    };
    button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    document.oncopy = null;
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return button;
}

// The line of the log that has the most of the words, cut to show the first of them.
function renderMatch(log, words) {
  const wordsIn = (line) => words.filter((word) => line.toLowerCase().includes(word));
  const line = log.split("\n").reduce((best, next) => (wordsIn(next).length > wordsIn(best).length ? next : best));
  const [word] = wordsIn(line);
  if (!word) return [];
  const at = line.toLowerCase().indexOf(word);
  const [from, end] = [Math.max(0, at - 80), at + word.length];
  const rest = line.length > end + 160 ? `${line.slice(end, end + 160)}…` : line.slice(end);
  return [make("pre", "match", from ? "…" : "", line.slice(from, at), make("mark", "", line.slice(at, end)), rest)];
}

function renderFailure(failure, words) {
  const marks = failure.marks.map((mark) => make("span", "badge", mark));
  const card = make("article", failure.isKnown ? "known" : "");
  const code = make("span", failure.hasPassed ? "passed" : "failed", failure.code);
  card.append(make("h4", "", code, make("span", "", linkToFailure(failure.name)), ...marks));
  if (words.length) card.append(...renderMatch(failure.log, words));
  if (failure.error.length) card.append(make("pre", "", failure.error.join("\n")));
  if (failure.changedFunctions.length) card.append(namesAfter("It enters code that changed:", failure.changedFunctions));
  card.append(...failure.checks.flatMap(renderCheck));
  if (failure.moreChecks) card.append(make("p", "muted", `${failure.moreChecks} more in the log`));
  const commands = failure.commands.flatMap(([label, command]) => [
    make("dt", "", label),
    make("dd", "", make("code", "", command), copyButton(label, command)),
  ]);
  const log = make("details", "", make("summary", "", failure.isCut ? "Log (cut)" : "Log"), make("pre", "", failure.log));
  card.append(make("dl", "", ...commands), log);
  return card;
}
