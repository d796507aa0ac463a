function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(2)} s`;
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

// A row for each slot of each worker, on a canvas: there can be more tests than pixels.
function showTimeline(section, tests) {
  const canvas = section.querySelector("canvas");
  const [verdict, pointed] = section.querySelectorAll("p");
  const end = (test) => tests.start[test] + tests.time[test];
  const lanes = tests.lanes.map(() => []);
  tests.lane.forEach((lane, test) => lane !== null && lanes[lane].push(test));
  if (!lanes.length) {
    canvas.hidden = true;
    verdict.textContent = "No timeline: these results come from JUnit files or the cache, and have no start times.";
    return;
  }

  const lastOfLanes = lanes.map((lane) => lane.reduce((a, b) => (end(b) > end(a) ? b : a)));
  const [last, nextToLast] = lastOfLanes.sort((a, b) => end(b) - end(a));
  const span = Math.max(end(last), 1);
  const busy = lanes.flat().reduce((sum, test) => sum + tests.time[test], 0);
  const alone = nextToLast === undefined ? 0 : span - Math.max(end(nextToLast), tests.start[last]);
  const heldUp = alone > span / 100;
  verdict.textContent = `Workers were busy ${Math.round((100 * busy) / span / lanes.length)}% of the time. ` +
    (heldUp ? `${tests.name[last]} held the run up: it ran alone for the last ${duration(alone)}.` : "No one test held the run up.");

  const rowHeight = Math.max(2, Math.min(18, Math.floor(540 / lanes.length)));
  const axisHeight = 18;
  const left = rowHeight >= 12 ? 110 : 0;
  const scale = () => (canvas.clientWidth - left) / span;

  function draw() {
    if (!canvas.clientWidth) return;
    const style = getComputedStyle(canvas);
    const [bar, failed, held, muted] = ["bar", "failed", "held", "muted"].map((name) => style.getPropertyValue(`--${name}`));
    const height = lanes.length * rowHeight + axisHeight;
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    const perMillisecond = scale();
    const box = (test, row, leastWidth) => {
      const width = tests.time[test] * perMillisecond;
      const drawn = Math.max(width > 4 ? width - 1 : width, leastWidth);
      pen.fillRect(left + tests.start[test] * perMillisecond, row * rowHeight, drawn, Math.floor(rowHeight * 0.85));
    };
    lanes.forEach((lane, row) => {
      pen.fillStyle = muted;
      if (left) pen.fillText(tests.lanes[row], 0, row * rowHeight + 11, left - 8);
      pen.fillStyle = bar;
      for (const test of lane) box(test, row, 0.2);
      pen.fillStyle = held;
      if (heldUp && tests.lane[last] === row) box(last, row, 2);
      pen.fillStyle = failed;
      for (const test of lane) if (tests.codes[tests.code[test]].verdict === "failed") box(test, row, 2);
    });
    pen.fillStyle = muted;
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      pen.textAlign = share === 0 ? "left" : share === 1 ? "right" : "center";
      pen.fillText(duration(span * share), left + span * share * perMillisecond, height - 4);
    }
  }

  const hint = (pointed.textContent = "Point at a bar to see its test.");
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const time = (offsetX - left) / scale();
    const lane = lanes[Math.floor(offsetY / rowHeight)];
    const test = lane?.find((test) => tests.start[test] <= time && time <= end(test));
    pointed.textContent = test === undefined ? hint :
      `${tests.name[test]}: ${duration(tests.time[test])} on ${tests.lanes[tests.lane[test]]}`;
  };
  draw();
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}
