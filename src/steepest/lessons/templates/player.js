// Plays back runs that Python has made. Nothing here trains: a frame only picks among numbers that the page holds.
"use strict";

const PLAY_MS = 6000, SHORTEST_MS = 30, LONGEST_MS = 1200;
const CONFIG = { staticPlot: true, responsive: true, typesetMath: false };
const AXIS = { gridcolor: "#e4e8ed", zerolinecolor: "#c3cad2", automargin: true, exponentformat: "B", minexponent: 5 };

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children); // strings become text, never markup
  return element;
}

// A value is either the same throughout, or a list with one for each frame.
const inFrame = (value, frame) => (Array.isArray(value) ? value[Math.min(frame, value.length - 1)] : value);

// The part of a mark that a frame shows. marks.py describes each kind of motion.
function traceOf([look, points, motion], frame) {
  let x = inFrame(motion.x, frame) ?? points.x, y = inFrame(motion.y, frame) ?? points.y;
  if (motion.upto) {
    const end = inFrame(motion.upto, frame), start = Math.max(0, end - (motion.latest ?? end));
    [x, y] = [x.slice(start, end), y.slice(start, end)];
  }
  if (motion.picked) [x, y] = [x, y].map(values => inFrame(motion.picked, frame).map(place => values[place]));
  if (motion.line) {
    const [left, right] = motion.line.x, [low, high] = inFrame(motion.line.y, frame);
    y = y.flatMap((own, place) => [own, low + ((high - low) * (x[place] - left)) / (right - left), null]);
    x = x.flatMap(own => [own, own, null]);
  }
  // With no point at all it would leave the legend, and the picture would jump.
  if (!x.length) [x, y] = [[null], [null]];
  return { ...look, x, y, visible: motion.during?.includes(frame) ?? true };
}

function layoutOf([x, y]) {
  const axis = own => ({ ...AXIS, ...own, range: [...own.range], title: { ...own.title, standoff: 6 } });
  return {
    xaxis: axis(x), yaxis: axis(y), margin: { l: 52, r: 10, t: 28, b: 40 }, showlegend: true,
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: "#1c2733" },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", font: { size: 11 } },
  };
}

function tableOf(title, [header, rows], current) {
  const row = (cells, tag) => make("tr", "", ...cells.map((cell, at) => make(at ? tag : "th", at ? "n" : "", cell)));
  const body = make("tbody", "", ...rows.map(cells => row(cells, "td")));
  body.children[current]?.classList.add("now");
  const scroll = make("div", "scroll", make("table", "", make("thead", "", row(header, "th")), body));
  return Object.assign(scroll, { tabIndex: 0, role: "region", ariaLabel: title });
}

class Board {
  constructor(root) {
    Object.assign(this, JSON.parse(root.querySelector("script").textContent));
    this.find = selector => root.querySelector(selector);
    this.form = this.find("form");
    this.names = [...new Set([...this.form.querySelectorAll("[name]")].map(input => input.name))];
    this.frame = this.opensAtEnd ? Infinity : 0; // Infinity follows the end of whichever run is chosen
    this.form.addEventListener("submit", event => event.preventDefault());
    this.form.addEventListener("input", event => {
      if (event.target.matches(".clock")) this.stepTo(+event.target.value);
      else this.refresh();
    });
    this.find(".play").onclick = () => (this.timer ? this.pause() : this.play());
    this.find(".back").onclick = () => this.stepTo(Math.max(this.shown - 1, 0));
    this.find(".step").onclick = () => this.stepTo(this.shown < this.last ? this.shown + 1 : 0);
    this.draw();
  }

  get scene() {
    const chosen = this.names.map(name => +this.form.elements[name].value);
    return this.scenes[chosen.reduce((index, own, place) => index * this.sizes[place] + own, 0)];
  }
  get last() { return Math.max(this.parts[this.scene.frames].length - 1, 0); }
  get shown() { return Math.min(this.frame, this.last); }

  goTo(frame) {
    this.frame = frame < this.last ? frame : Infinity;
    this.refresh();
  }

  stepTo(frame) {
    this.pause();
    this.goTo(frame);
  }

  play() {
    if (this.shown === this.last) this.goTo(0);
    const pace = Math.min(PLAY_MS / (this.last + 1), LONGEST_MS), stride = Math.ceil(SHORTEST_MS / pace);
    this.timer = setInterval(() => {
      this.goTo(this.shown + stride);
      if (this.shown === this.last) this.pause();
    }, pace * stride);
    this.find(".play").textContent = "Pause";
  }

  pause() {
    this.timer = clearInterval(this.timer);
    this.find(".play").textContent = "Play";
  }

  // However fast a slider is dragged, only its latest place is drawn.
  refresh() {
    this.form.ariaBusy = true;
    this.request ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { scene, shown, parts } = this, frames = parts[scene.frames];
    this.request = null;
    for (const slider of this.form.querySelectorAll(".slider input")) {
      slider.ariaValueText = slider.previousElementSibling.value = slider.dataset.labels.split(" ")[slider.value];
    }
    this.find(".transport").hidden = !frames.length;
    Object.assign(this.find(".clock"), { max: this.last, value: shown, ariaValueText: frames[shown] });
    this.find(".transport output").value = frames[shown] ?? "";
    this.drawCards(scene.plots.map(place => parts[place]), parts[scene.tables], shown, frames.length);
    this.find(".tiles").replaceChildren(...parts[scene.figures].map(([name, value]) =>
      make("div", "", make("dt", "", name), make("dd", "value", inFrame(value, shown)))));
    const remarks = make("div", "", ...parts[scene.remarks].map(([heading, text, tone]) =>
      make("div", `verdict ${tone}`, make("b", "", inFrame(heading, shown)), make("p", "", inFrame(text, shown)))));
    // A screen reader would read them out again.
    if (remarks.textContent !== this.find(".remarks").textContent) this.find(".remarks").replaceChildren(...remarks.children);
    this.setText(".python code", scene.code.map(place => parts[place]).join("\n"));
    this.setText("samp", parts[scene.printed]);
    this.form.ariaBusy = false;
  }

  // Text that stays the same is left alone, so that it can be selected while a run plays.
  setText(selector, text) {
    if (this.find(selector).textContent !== text) this.find(selector).textContent = text;
  }

  drawCards(plots, tables, frame, frames) {
    const holder = this.find(".plots"), titles = [...plots.map(plot => plot.title), ...tables.map(([title]) => title)];
    if (!holder.children.length) {
      const picture = () => Object.assign(make("div", "plot"), { role: "img" });
      holder.append(...titles.map((_, at) => make("figure", "card", make("figcaption"), plots[at] ? picture() : make("div"))));
    }
    titles.forEach((title, at) => {
      const [caption, body] = holder.children[at].children, plot = plots[at];
      caption.textContent = title;
      if (plot) {
        const traces = plot.marks.map(mark => traceOf(mark.map(place => this.parts[place]), frame));
        body.ariaLabel = `${title}. The numbers follow the pictures.`;
        Plotly.react(body, traces, layoutOf(this.parts[plot.axes]), CONFIG);
      } else {
        const grid = tables[at - plots.length][1];
        body.replaceChildren(tableOf(title, grid, grid[1].length === frames ? frame : -1));
      }
    });
  }
}

document.querySelectorAll(".board").forEach(root => new Board(root));

// In a notebook, the frame grows to fit.
if (window.frameElement) {
  new ResizeObserver(() => (frameElement.style.height = `${document.body.offsetHeight + 4}px`)).observe(document.body);
}
