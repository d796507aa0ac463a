function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(2)} s`;
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

// The last tests of up to three slots, if they went on for a tenth of the run after all others had ended.
function findStragglers(lanes, span) {
  const lasts = lanes.map((lane) => {
    const { test, end } = lane.at(-1);
    return { test, end, start: lane.find((bar) => bar.test === test).start };
  });
  lasts.sort((a, b) => b.end - a.end);
  let found = { tests: [], alone: span / 10 };
  for (let count = 1; count <= 3 && count < lasts.length; count++) {
    const late = lasts.slice(0, count);
    const alone = late.at(-1).end - Math.max(lasts[count].end, ...late.map((last) => last.start));
    if (alone > found.alone) found = { tests: [...new Set(late.map((last) => last.test))], alone };
  }
  return found;
}

// A row for each slot of each worker, on a canvas: there can be more attempts than pixels.
function showTimeline(section, tests, otherAttempts) {
  const canvas = section.querySelector("canvas");
  const [verdict, pointed] = section.querySelectorAll("p");
  const lanes = tests.lanes.map(() => []);
  const add = (test, lane, start, time, isOther) => lanes[lane].push({ test, start, end: start + time, isOther });
  tests.lane.forEach((lane, test) => lane !== null && add(test, lane, tests.start[test], tests.time[test], false));
  for (const attempt of otherAttempts) add(...attempt, true);
  if (!lanes.length) {
    canvas.hidden = true;
    verdict.textContent = "No timeline: these results come from JUnit files or the cache, and have no start times.";
    return;
  }
  for (const lane of lanes) lane.sort((a, b) => a.end - b.end);

  const span = lanes.reduce((end, lane) => Math.max(end, lane.at(-1).end), 1);
  const busy = lanes.flat().reduce((sum, bar) => sum + bar.end - bar.start, 0);
  const stragglers = findStragglers(lanes, span);
  const names = new Intl.ListFormat("en").format(stragglers.tests.map((test) => tests.name[test]));
  verdict.textContent = `Workers were busy ${Math.round((100 * busy) / span / lanes.length)}% of the time. ` + (names
    ? `${names} held the run up: ${stragglers.tests.length > 1 ? "they" : "it"} ran alone for ${duration(stragglers.alone)}.`
    : "No one test held the run up.");

  // Past this many rows, only each worker's first has a label.
  const hasRoom = lanes.length <= 200;
  const rowHeight = hasRoom ? Math.max(13, Math.min(18, Math.floor(540 / lanes.length))) : 2;
  const axisHeight = 18;
  const labelOf = (row) => `${tests.lanes[row].worker} #${tests.lanes[row].slot}`;
  let left = 0;
  let chosen = null;
  const scale = () => (canvas.clientWidth - left) / span;

  function drawLabels(pen) {
    const labels = lanes.map((_, row) => (hasRoom ? labelOf(row) : tests.lanes[row].worker));
    const widest = labels.reduce((width, label) => Math.max(width, pen.measureText(label).width), 0);
    left = Math.min(widest, canvas.clientWidth / 3) + 8;
    let free = 0;
    labels.forEach((label, row) => {
      if (label === labels[row - 1] || row * rowHeight < free) return;
      // Names differ most at their ends.
      while (label.length > 2 && pen.measureText(label).width > left - 7) label = `…${label.slice(2)}`;
      pen.fillText(label, 0, row * rowHeight + 10);
      free = row * rowHeight + 12;
    });
  }

  function draw() {
    if (!canvas.clientWidth) return;
    const style = getComputedStyle(canvas);
    const [usual, failed, held, muted, text] = ["bar", "failed", "held", "muted", "text"].map((name) => style.getPropertyValue(`--${name}`));
    const height = lanes.length * rowHeight + axisHeight;
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = muted;
    drawLabels(pen);
    const perMillisecond = scale();
    const box = (bar, row, leastWidth) => {
      const width = (bar.end - bar.start) * perMillisecond;
      const drawn = Math.max(width > 4 ? width - 1 : width, leastWidth);
      pen.globalAlpha = bar.isOther ? 0.55 : 1;
      pen.fillRect(left + bar.start * perMillisecond, row * rowHeight, drawn, Math.floor(rowHeight * 0.85));
    };
    const layers = [
      [usual, 0.2, () => true],
      [held, 2, (bar) => stragglers.tests.includes(bar.test)],
      [failed, 2, (bar) => tests.codes[tests.code[bar.test]].verdict === "failed"],
      [text, 2, (bar) => chosen && bar === lanes[chosen.row][chosen.index]],
    ];
    for (const [colour, leastWidth, isIn] of layers) {
      pen.fillStyle = colour;
      lanes.forEach((lane, row) => lane.forEach((bar) => isIn(bar) && box(bar, row, leastWidth)));
    }
    Object.assign(pen, { fillStyle: muted, globalAlpha: 1 });
    for (const share of canvas.clientWidth < 500 ? [0, 1] : [0, 0.25, 0.5, 0.75, 1]) {
      pen.textAlign = share === 0 ? "left" : share === 1 ? "right" : "center";
      pen.fillText(duration(span * share), left + span * share * perMillisecond, height - 4);
    }
  }

  function describe(row, bar) {
    pointed.textContent = bar
      ? `${tests.name[bar.test]}: ${duration(bar.end - bar.start)} on ${labelOf(row)}${bar.isOther ? ", in an attempt that did not decide" : ""}`
      : "Point at a bar to see its test, or use the arrow keys.";
  }
  describe();
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const [time, row] = [(offsetX - left) / scale(), Math.floor(offsetY / rowHeight)];
    describe(row, lanes[row]?.find((bar) => bar.start <= time && time <= bar.end));
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], Home: [0, -Infinity], End: [0, Infinity] }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    const within = (position, list) => Math.max(0, Math.min(position, list.length - 1));
    const row = chosen ? within(chosen.row + step[0], lanes) : 0;
    chosen = { row, index: chosen ? within(chosen.index + step[1], lanes[row]) : 0 };
    describe(row, lanes[row][chosen.index]);
    draw();
  };
  draw();
  // It has no width while a search or a failure hides it.
  let drawnWidth = canvas.clientWidth;
  new ResizeObserver(() => {
    if (canvas.clientWidth !== drawnWidth) requestAnimationFrame(draw);
    drawnWidth = canvas.clientWidth;
  }).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}
