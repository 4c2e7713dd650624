// What the trained model does with classes, numbers or text. Pictures are in texture.js.

const pngAddress = (base64) => `data:image/png;base64,${base64}`;
const shortened = (text, length) =>
  [...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text;

// With very many classes, those that are confused most.
function shownClasses({ classes, confusion }) {
  const errors = classes.map(() => 0);
  for (const [truth, guess, count] of confusion) {
    if (truth !== guess) for (const index of [truth, guess]) errors[index] += count;
  }
  return range(classes.length)
    .sort((a, b) => errors[b] - errors[a])
    .slice(0, 30)
    .sort((a, b) => a - b);
}

// choose(cell) is told of a press on [truth, guess, count], or of null when it is pressed again.
function confusionMatrix(data, width, choose) {
  const shown = shownClasses(data);
  const names = shown.map((index) => shortened(data.classes[index], 18));
  const margin = 6.4 * most(names.map((name) => name.length)) + 14;
  const left = margin + 16;
  const side = Math.min((width - 68 - left) / shown.length, 110);
  const end = side * shown.length;
  const upright = margin - 10 < side;
  const top = upright ? 38 : 0.72 * margin + 20;
  const totals = new Map(
    [...groupBy(data.confusion, ([truth]) => truth)].map(([truth, cells]) => [
      truth,
      sum(cells.map((cell) => cell[2])),
    ]),
  );
  const filled = data.confusion.filter(
    ([truth, guess]) => shown.includes(truth) && shown.includes(guess),
  );
  const worst = most(filled.map(([truth, guess, count]) => (truth === guess ? 0 : count)));
  let chosen = -1;

  const cells = filled.map(([truth, guess, count], index) => {
    const right = truth === guess;
    const x = left + shown.indexOf(guess) * side;
    const y = top + shown.indexOf(truth) * side;
    const strength = right
      ? (0.4 * count) / totals.get(truth)
      : 0.06 + 0.6 * (count / worst) ** 0.7;
    const colour = right ? "var(--blue)" : "var(--red)";
    const press = () => {
      chosen = chosen === index ? -1 : index;
      mark(cells, chosen);
      choose(filled[chosen] ?? null);
    };
    const tip = () =>
      facts(null, [
        ["true", data.classes[truth]],
        ["guessed", data.classes[guess]],
        ["samples", `${whole(count)}, ${percent(count / totals.get(truth))} of the class`],
      ]);
    return svg(
      "g.cell",
      { ...(!right && pressable(press)), tip },
      svg("rect", {
        x: x + 1,
        y: y + 1,
        width: side - 2,
        height: side - 2,
        rx: 3,
        style: `fill: color-mix(in srgb, ${colour} ${100 * strength}%, var(--card))`,
      }),
      side > 6.5 * compact(count).length + 2 &&
        svg("text.middle", { x: x + side / 2, y: y + side / 2 + 4 }, compact(count)),
    );
  });
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${top + end + 4}` },
    svg("rect.well", { x: left, y: top, width: end, height: end, rx: 4 }),
    svg("text.middle.strong", { x: left + end / 2, y: 10 }, "guessed"),
    svg("text.middle.strong", { transform: `translate(10 ${top + end / 2}) rotate(-90)` }, "true"),
    svg(
      "text.middle.strong",
      { transform: `translate(${left + end + 56} ${top + end / 2}) rotate(90)` },
      "right",
    ),
    shown.map((index, i) => {
      const right = filled.find(([truth, guess]) => truth === index && guess === index)?.[2] ?? 0;
      const above = `translate(${left + (i + 0.5) * side} ${top - 6})`;
      return [
        svg("text.end", { x: left - 7, y: top + (i + 0.5) * side + 4 }, names[i]),
        svg(
          upright ? "text.middle" : "text",
          { transform: upright ? above : `${above} rotate(-45)` },
          names[i],
        ),
        svg(
          "text.end",
          { x: left + end + 40, y: top + (i + 0.5) * side + 4 },
          percent(right / totals.get(index), 0),
        ),
      ];
    }),
    cells,
  );
}

function mistakesList(mistakes, classes) {
  if (!mistakes[0].png) {
    const rows = mistakes.map(({ truth, guess, probability, cells }) =>
      el(
        "tr",
        el("td", classes[truth]),
        el("td.bad", classes[guess]),
        el("td.number", percent(probability, 0)),
        cells.map(([, text]) => el("td.number", text)),
      ),
    );
    return el(
      "div.limited",
      table(["true", "guessed", ">sure", ...mistakes[0].cells.map(([name]) => `>${name}`)], rows),
    );
  }
  return el(
    "div.gallery",
    mistakes.slice(0, 24).map(({ index, truth, guess, probability, png }) =>
      el(
        "figure",
        {
          tip: () =>
            facts(`held-out sample ${whole(index)}`, [
              ["true", classes[truth]],
              ["guessed", classes[guess]],
              ["sure", percent(probability)],
            ]),
        },
        el("img", { src: pngAddress(png), alt: classes[truth] }),
        el("figcaption", el("span", classes[truth]), el("span.bad", "→ ", classes[guess])),
      ),
    ),
  );
}

function classesView(data) {
  const { classes, confusion } = data;
  const gallery = el("div");
  const total = sum(confusion.map((cell) => cell[2]));
  const wrong = sum(confusion.map(([truth, guess, count]) => (truth === guess ? 0 : count)));
  const show = (cell) => {
    const mistakes = data.mistakes
      .filter(({ truth, guess }) => !cell || (truth === cell[0] && guess === cell[1]))
      .sort((a, b) => b.probability - a.probability);
    const title = cell
      ? `${classes[cell[0]]}, taken for ${classes[cell[1]]}`
      : "Its surest mistakes";
    const note = cell
      ? `${counted(cell[2], "sample")}, of which the report keeps ${mistakes.length}.`
      : wrong > 0
        ? "Click a red cell of the matrix to see those of one kind."
        : "It made none.";
    fill(gallery, card({ title, note }, mistakes.length > 0 && mistakesList(mistakes, classes)));
  };
  show(null);
  const note = [
    `${whole(wrong)} wrong of ${whole(total)} held-out samples`,
    total < data.held_out && `, taken evenly from ${whole(data.held_out)}`,
    ".",
    shownClasses(data).length < classes.length &&
      ` These are the most confused of ${whole(classes.length)} classes.`,
  ];
  const small = classes.length <= 4 && classes.every((name) => name.length <= 12);
  return el(
    small ? "div.columns.one-to-two" : "div.columns",
    card({ title: "Confusion", note }, confusionMatrix(data, small ? 364 : 570, show)),
    gallery,
  );
}

function scatterCard({ truth, guess }, title) {
  const axis = { domain: [least([...truth, ...guess]), most([...truth, ...guess])], margin: 0.05 };
  const frame = chart(570, 390, { ...axis, label: "true" }, { ...axis, label: "predicted" });
  const { left, right, top, bottom } = frame.box;
  frame.plot.append(
    svg("line.roof.dashed", { x1: left, y1: bottom, x2: right, y2: top }),
    ...truth.map((value, i) =>
      svg("circle.sample", {
        cx: frame.x(value),
        cy: frame.y(guess[i]),
        r: truth.length > 400 ? 2.5 : 4,
        tip: () =>
          facts(null, [
            ["true", brief(value, 5)],
            ["predicted", brief(guess[i], 5)],
          ]),
      }),
    ),
  );
  const note = [
    counted(truth.length, "held-out sample"),
    ". A perfect model would put each on the dashed line.",
  ];
  return card({ title, note }, frame.root);
}

function errorsCard({ truth, guess }) {
  const errors = truth.map((value, i) => guess[i] - value);
  const mean = sum(truth) / truth.length;
  const squares = sum(errors.map((error) => error ** 2));
  const reach = most(errors.map(Math.abs)) || 1;
  const bins = 2 * clamp(Math.round(Math.sqrt(errors.length)), 3, 15);
  const counts = range(bins).fill(0);
  for (const error of errors)
    ++counts[Math.min(Math.floor(((error / reach + 1) / 2) * bins), bins - 1)];
  const frame = chart(
    570,
    330,
    { domain: [-reach, reach], label: "predicted − true" },
    { domain: [0, Math.max(most(counts), 4) * 1.05], label: "samples" },
  );
  const edge = (bin) => frame.x(((2 * bin) / bins - 1) * reach);
  frame.plot.append(
    ...counts.map((count, bin) =>
      svg("rect.sample", {
        x: edge(bin) + 1,
        y: frame.y(count),
        width: edge(bin + 1) - edge(bin) - 2,
        height: frame.box.bottom - frame.y(count),
      }),
    ),
  );
  const scores = figures([
    ["mean absolute", brief(sum(errors.map(Math.abs)) / errors.length)],
    ["root mean square", brief(Math.sqrt(squares / errors.length))],
    ["R²", fixed(1 - squares / sum(truth.map((value) => (value - mean) ** 2)), 3)],
  ]);
  return card({ title: "Its errors", note: "In the file's own units." }, scores, frame.root);
}

function numbersView({ label, outputs }) {
  const title = (i) => [
    "Predicted against true",
    el("span", outputs.length > 1 ? `output ${i + 1}` : label),
  ];
  return outputs.map((output, i) =>
    el("div.columns", scatterCard(output, title(i)), errorsCard(output)),
  );
}

function textView({ samples }) {
  const remark = (temperature) =>
    temperature === 0
      ? "Always the likeliest character."
      : temperature < 1
        ? "Drawn by chance, favouring the likely."
        : "Drawn by chance, with the odds evened out.";
  return el(
    "div.columns",
    samples.map(({ temperature, text }) =>
      card(
        { title: `Temperature ${temperature}`, note: remark(temperature) },
        el("pre.writing", text.replace(/^\n/, "")),
      ),
    ),
  );
}

function predictionsSection(data) {
  const view = { classes: classesView, numbers: numbersView, picture: pictureView, text: textView }[
    data?.kind
  ];
  return view && section("What the model does", null, view(data));
}
