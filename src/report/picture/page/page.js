// Ties each launch's listings together and draws its timeline. The user's text only ever becomes text.

/**
 * As warps.rs writes it. An interval is five numbers: cycles, reason, pc, the awaited pc or -1, and its level.
 * @typedef {object} Data
 * @property {number} start
 * @property {number} end
 * @property {[name: string, meaning: string][]} reasons
 * @property {string[]} levels
 * @property {[line: number, text: string, opcode: string][]} code
 * @property {{sm: number, slot: number, warps: {name: string, start: number, intervals: number[]}[]}[]} rows
 *
 * @typedef {{warp: string, start: number, end: number, reason: number, pc: number, cause: number, level: number}} Interval
 */

const ISSUING = 0;
const RULER_HEIGHT = 22;
const LABEL_WIDTH = 52;
const FEWEST_CYCLES = 16;

const grouped = (/** @type {number} */ count) => Math.round(count).toLocaleString("en");
const clamp = (/** @type {number} */ value, /** @type {number} */ low, /** @type {number} */ high) =>
  Math.min(Math.max(value, low), high);

/** @param {Element} parent @param {string} selector @returns {HTMLElement[]} */
const all = (parent, selector) => [...parent.querySelectorAll(selector)].filter((it) => it instanceof HTMLElement);

/** Scrolls a pane, but not the page, until a part of it is in the middle. @param {Element} pane @param {Element} part */
function reveal(pane, part) {
  const outer = pane.getBoundingClientRect();
  const inner = part.getBoundingClientRect();
  const margin = (/** @type {number} */ room) => Math.max(0, room / 2);
  pane.scrollTop += inner.top - outer.top - margin(outer.height - inner.height);
  pane.scrollLeft += inner.left - outer.left - margin(outer.width - inner.width);
}

/**
 * Marks the machine instructions that match, the lines that they came from, and their block in the graph.
 * @param {Element} launch
 * @param {DOMStringMap} wanted a pc, or else a line, or else a place
 * @param {Element | null} [still] a pane that must not scroll
 */
function choose(launch, wanted, still) {
  const key = ["pc", "line", "place"].find((key) => wanted[key] !== undefined);
  const instructions = all(launch, ".machine tr").filter((row) => key && row.dataset[key] === wanted[key]);
  for (const pane of all(launch, ".pane")) {
    const link = pane.matches(".machine") ? "pc" : pane.matches(".source") ? "line" : "place";
    const values = new Set(instructions.flatMap((row) => row.dataset[link] ?? []));
    const chosen = all(pane, "tr").filter((row) => row.classList.toggle("chosen", values.has(row.dataset[link] ?? "")));
    if (chosen.length > 0 && pane !== still) {
      reveal(pane, chosen.find((row) => !row.matches(".idle")) ?? chosen[0]);
    }
  }
  const ran = instructions.find((row) => !row.matches(".idle")) ?? instructions.at(0);
  for (const graph of all(launch, ".flow")) {
    const blocks = [...graph.querySelectorAll("g")];
    const chosen = blocks.findLast((block) => Number(block.dataset.pc) <= Number(ran?.dataset.pc));
    blocks.forEach((block) => block.classList.toggle("chosen", block === chosen));
    if (chosen && graph !== still) {
      reveal(graph, chosen);
    }
  }
}

/** @param {Data["rows"][number]} row @returns {Interval[]} */
function unpack(row) {
  return row.warps.flatMap(({ name, start, intervals }) => {
    let end = start;
    return Array.from({ length: intervals.length / 5 }, (_, nth) => {
      const [cycles, reason, pc, cause, level] = intervals.slice(5 * nth, 5 * nth + 5);
      end += cycles;
      return { warp: name, start: end - cycles, end, reason, pc, cause, level };
    });
  });
}

/** The position of the first interval that ends after `cycle`. @param {Interval[]} row @param {number} cycle */
function firstAfter(row, cycle) {
  let [low, high] = [0, row.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = row[middle].end > cycle ? [low, middle] : [middle + 1, high];
  }
  return low;
}

class Timeline {
  /** @param {HTMLElement} element @param {Element} launch */
  constructor(element, launch) {
    this.element = element;
    this.launch = launch;
    this.data = /** @type {Data} */ (JSON.parse(element.dataset.timeline ?? ""));
    this.rows = this.data.rows.map(unpack);
    this.rowHeight = clamp(Math.floor(768 / this.rows.length), 1, 20);
    this.canvas = /** @type {HTMLCanvasElement} */ (element.querySelector("canvas"));
    this.canvas.style.height = `${RULER_HEIGHT + this.rows.length * this.rowHeight}px`;
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.tip = all(element, ".tip")[0];
    this.start = this.data.start;
    this.span = this.data.end - this.data.start;
    this.frame = 0;
    this.listen();
  }

  get width() {
    return Math.max(1, this.canvas.clientWidth - LABEL_WIDTH);
  }

  /** How far across the cycles a pointer is, from 0 to 1. @param {MouseEvent} event */
  across(event) {
    return (event.offsetX - LABEL_WIDTH) / this.width;
  }

  listen() {
    const { canvas } = this;
    let dragged = 0;
    for (const button of all(this.element, "button")) {
      button.addEventListener("click", () => this.move(Number(button.dataset.zoom), 0.5, 0));
    }
    canvas.addEventListener("dblclick", (event) => this.move(0.25, this.across(event), 0));
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        event.preventDefault();
        this.move(Math.exp(clamp(event.deltaY / 100, -0.5, 0.5)), this.across(event), event.deltaX / this.width);
      }
    });
    canvas.addEventListener("keydown", (event) => {
      const move = { "+": [0.5, 0], "=": [0.5, 0], "-": [2, 0], ArrowLeft: [1, -0.2], ArrowRight: [1, 0.2] }[event.key];
      if (move && !event.ctrlKey && !event.metaKey && !event.altKey) {
        event.preventDefault();
        this.move(move[0], 0.5, move[1]);
      }
    });
    canvas.addEventListener("pointerdown", (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons === 1) {
        dragged += Math.abs(event.movementX);
        this.move(1, 0, -event.movementX / this.width);
      }
      this.describe(event);
    });
    canvas.addEventListener("click", (event) => {
      const interval = this.describe(event);
      if (interval && dragged < 4) {
        choose(this.launch, { pc: String(interval.pc) });
      }
    });
    canvas.addEventListener("pointerleave", () => (this.tip.hidden = true));
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  /**
   * @param {number} zoom what the span of cycles is multiplied by
   * @param {number} anchor the fraction of the width that stays put
   * @param {number} pan a fraction of the width
   */
  move(zoom, anchor, pan) {
    const whole = this.data.end - this.data.start;
    const span = clamp(this.span * zoom, Math.min(FEWEST_CYCLES, whole), whole);
    this.start = clamp(this.start + (this.span - span) * anchor + span * pan, this.data.start, this.data.end - span);
    this.span = span;
    this.tip.hidden = true;
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  /** Says what is under the pointer, and gives it. @param {MouseEvent} event */
  describe(event) {
    const row = this.rows[Math.floor((event.offsetY - RULER_HEIGHT) / this.rowHeight)] ?? [];
    const cycle = this.start + this.across(event) * this.span;
    const interval = row.at(firstAfter(row, cycle));
    this.tip.hidden = true;
    if (!interval || interval.start > cycle || event.offsetX < LABEL_WIDTH) {
      return undefined;
    }
    const { warp, start, end, reason, pc, cause, level } = interval;
    const quoted = (/** @type {number} */ pc) => `line ${this.data.code[pc][0]}: ${this.data.code[pc][1]}`;
    this.tip.textContent = [
      `${warp}, ${end - start > 1 ? `${grouped(end - start)} cycles from` : "cycle"} ${grouped(start)}`,
      this.data.reasons[reason].join(": "),
      `at  ${quoted(pc)}`,
      ...(cause < 0 ? [] : [`for ${quoted(cause)} (${this.data.levels[level]})`]),
    ].join("\n");
    this.tip.hidden = false;
    this.tip.style.left = `${clamp(event.offsetX + 12, 0, this.canvas.clientWidth - this.tip.offsetWidth)}px`;
    this.tip.style.top = `${this.canvas.offsetTop + event.offsetY + 16}px`;
    return interval;
  }

  draw() {
    const { canvas, pen, rowHeight } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    pen.fillStyle = getComputedStyle(canvas).color;
    this.drawLabels();
    // The legend has a swatch for each reason that occurs, in the present colour scheme.
    const swatches = this.data.reasons.map(([name]) => this.launch.querySelector(`.legend .${name}`));
    const colours = swatches.map((swatch) => (swatch ? getComputedStyle(swatch).backgroundColor : ""));
    pen.translate(LABEL_WIDTH, RULER_HEIGHT);
    for (const row of this.rows) {
      const shown = row.slice(firstAfter(row, this.start), firstAfter(row, this.start + this.span) + 1);
      this.drawRow(shown, colours, rowHeight > 3 ? rowHeight - 1 : rowHeight);
      pen.translate(0, rowHeight);
    }
    all(this.element, "output")[0].textContent = `${grouped(this.span)} cycles from ${grouped(this.start)}`;
  }

  drawLabels() {
    const { pen, rowHeight, start, span, width } = this;
    const least = Math.max(1, (90 * span) / width);
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * ([1, 2, 5].find((digit) => digit * decade >= least) ?? 10);
    for (let cycle = Math.ceil(start / step) * step; cycle < start + span; cycle += step) {
      const x = Math.round(LABEL_WIDTH + ((cycle - start) / span) * width);
      pen.fillRect(x, 4, 1, RULER_HEIGHT - 6);
      pen.fillText(grouped(cycle), x + 4, 10);
    }
    let free = 0;
    this.data.rows.forEach(({ sm, slot }, nth, rows) => {
      const y = RULER_HEIGHT + nth * rowHeight;
      const isFirst = sm !== rows[nth - 1]?.sm;
      if (y >= free && (isFirst || rowHeight >= 11)) {
        pen.fillText(isFirst ? `SM ${sm}` : `slot ${slot}`, 0, y + Math.max(rowHeight, 11) / 2);
        free = y + 11;
      }
    });
  }

  /**
   * A pixel has the colour of its commonest stall, over a green bar as high as its share of issuing.
   * @param {Interval[]} intervals @param {string[]} colours @param {number} height
   */
  drawRow(intervals, colours, height) {
    const { pen, width } = this;
    const across = (/** @type {number} */ cycle) => clamp(((cycle - this.start) / this.span) * width, 0, width);
    const shares = new Float32Array(width * colours.length);
    for (const { start, end, reason } of intervals) {
      const [left, right] = [across(start), across(end)];
      for (let x = Math.floor(left); x < right; x++) {
        shares[x * colours.length + reason] += Math.min(right, x + 1) - Math.max(left, x);
      }
    }
    let run = { from: 0, stall: -1, issuing: 0 };
    for (let x = 0; x <= width; x++) {
      const pixel = shares.subarray(x * colours.length, (x + 1) * colours.length);
      const stall = pixel.reduce((best, share, it) => (it !== ISSUING && share > (pixel[best] ?? 0) ? it : best), -1);
      const issuing = Math.ceil(Math.min(pixel[ISSUING] ?? 0, 1) * height);
      if (stall !== run.stall || issuing !== run.issuing) {
        pen.fillStyle = colours[run.stall] ?? "transparent";
        pen.fillRect(run.from, 0, x - run.from, height - run.issuing);
        pen.fillStyle = colours[ISSUING];
        pen.fillRect(run.from, height - run.issuing, x - run.from, run.issuing);
        run = { from: x, stall, issuing };
      }
    }
    for (const { start, end, reason, pc } of height < 11 ? [] : intervals) {
      const room = across(end) - across(start);
      const text = reason === ISSUING ? this.data.code[pc][2] : this.data.reasons[reason][0];
      if (text && room > 20 && room > pen.measureText(text).width + 6) {
        pen.fillStyle = inkOn(colours[reason]);
        pen.fillText(text, across(start) + 3, height / 2 + 0.5);
      }
    }
  }
}

/** Black or white, whichever reads better. @param {string} colour as `rgb(r, g, b)` */
function inkOn(colour) {
  const [red, green, blue] = (colour.match(/\d+/g) ?? []).map(Number);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 130 ? "#000" : "#fff";
}

for (const launch of all(document.body, "article")) {
  launch.addEventListener("click", ({ target }) => {
    const chosen = target instanceof Element && target.closest("[data-pc], [data-line], [data-place]");
    if (chosen instanceof HTMLElement || chosen instanceof SVGElement) {
      choose(launch, chosen.dataset, chosen.closest(".pane, .flow"));
    }
  });
  all(launch, ".timeline").forEach((element) => new Timeline(element, launch));
  all(launch, ".pane").forEach((pane) => all(pane, ".hottest").slice(0, 1).forEach((row) => reveal(pane, row)));
  all(launch, ".hot a").slice(0, 1).forEach((hottest) => choose(launch, hottest.dataset));
}
