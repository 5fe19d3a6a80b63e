"use strict";
// On a canvas, since a build can have more compiles than a page can have elements.
const [canvas, tip, filter, shown] = ["timeline", "tip", "filter", "shown"].map(id => document.getElementById(id));
const calls = JSON.parse(document.getElementById("calls").textContent).map(
  ([start, length, lane, kind, source, text]) => ({ start, length, lane, kind, source, text }));
const lanes = calls.reduce((most, call) => Math.max(most, call.lane + 1), 1);
const whole = [0, calls.reduce((end, call) => Math.max(end, call.start + call.length), 1)];
const AXIS = 22;
const laneHeight = Math.min(26, 420 / lanes);
let view = whole;
let dragStart = null;

const toX = time => (time - view[0]) / (view[1] - view[0]) * canvas.clientWidth;
const toTime = x => view[0] + x / canvas.clientWidth * (view[1] - view[0]);

function duration(millis, step = 100) {
  if (millis < 1000 && step < 1000) return `${millis} ms`;
  const seconds = Number((millis / 1000).toFixed(step < 100 ? 3 : 1));
  return seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${Number((seconds % 60).toFixed(3))} s`;
}

function drawAxis(pen, colour, width, height) {
  const least = Math.max(1, (view[1] - view[0]) / width * 110);
  const power = 10 ** Math.floor(Math.log10(least));
  const steps = least > 10000 && least < 600000 ? [15000, 30000, 60000, 120000, 300000, 600000] : [1, 2, 5, 10].map(n => n * power);
  const step = steps.find(step => step >= least);
  for (let time = Math.ceil(view[0] / step) * step; time < view[1]; time += step) {
    pen.fillStyle = colour("rule");
    pen.fillRect(toX(time), 0, 1, height);
    pen.fillStyle = colour("faint");
    pen.fillText(duration(time, step), toX(time) + 4, height - 5);
  }
}

function draw(dragEnd) {
  const [width, height] = [canvas.clientWidth, lanes * laneHeight + AXIS];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  const style = getComputedStyle(canvas);
  const colour = name => style.getPropertyValue(`--${name}`);
  drawAxis(pen, colour, width, height);

  const wanted = filter.value.toLowerCase();
  let count = 0;
  // Hits first, so that where many calls share a pixel a miss still shows.
  for (const kind of ["cmake", "hit", "uncached", "pch", "miss"]) {
    const fill = colour(kind);
    for (const call of calls) {
      if (call.kind !== kind || call.start > view[1] || call.start + call.length < view[0]) continue;
      const matches = !wanted || `${call.source} ${call.text}`.toLowerCase().includes(wanted);
      const [left, top] = [Math.max(toX(call.start), 0), call.lane * laneHeight];
      const size = Math.max(Math.min(toX(call.start + call.length), width) - left - 1, 1);
      count += matches;
      pen.globalAlpha = matches ? 1 : 0.12;
      pen.fillStyle = fill;
      pen.fillRect(left, top, size, laneHeight > 4 ? laneHeight - 1 : laneHeight);
      const name = call.source.slice(call.source.lastIndexOf("/") + 1);
      if (laneHeight >= 13 && size > 50) {
        const fits = Math.floor(name.length * (size - 8) / pen.measureText(name).width);
        pen.fillStyle = kind === "pch" || kind === "cmake" ? "#000" : "#fff";
        pen.fillText(fits >= name.length ? name : `${name.slice(0, fits - 2)}…`, left + 4, top + laneHeight / 2 + 3, size - 8);
      }
    }
  }
  shown.textContent = `${count} of ${calls.length} shown`;
  if (dragEnd !== undefined) {
    pen.globalAlpha = 0.2;
    pen.fillStyle = colour("ink");
    pen.fillRect(dragStart, 0, dragEnd - dragStart, height);
  }
}

function showTip(event) {
  const [x, lane] = [event.offsetX, Math.floor(event.offsetY / laneHeight)];
  const within = slack => calls.find(call => call.lane === lane && toX(call.start) - slack <= x && x <= toX(call.start + call.length) + slack);
  const call = within(0) ?? within(3);
  tip.hidden = !call;
  if (!call) return;
  const kind = call.kind === "pch" ? "miss with a PCH" : call.kind;
  tip.textContent = `${call.source}\n${kind}, ${call.length ? duration(call.length) : "not timed"}: ${call.text}`;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

canvas.onpointerdown = event => {
  dragStart = event.offsetX;
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = event => dragStart === null ? showTip(event) : draw(event.offsetX);
canvas.onpointerup = event => {
  if (dragStart !== null && Math.abs(event.offsetX - dragStart) > 3) {
    const [from, to] = [dragStart, event.offsetX].map(toTime).sort((a, b) => a - b);
    view = [Math.max(from, 0), Math.max(to, from + 5)];
  }
  dragStart = null;
  draw();
};
canvas.onpointerleave = () => { tip.hidden = true; };
canvas.ondblclick = () => { view = whole; draw(); };
filter.oninput = onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => draw();
draw();
