// What a verdict rests on. _show/grounds.py says the same in `ask`.

const MOST_CLASSES = 4;  // that are named whatever their figures
const andList = (names) => [names.slice(0, -1).join(", "), names.at(-1)].filter(Boolean).join(" and ");

function perCent(share) {
  if (share > 1e-12 && share < 0.005) return "<1%";
  return share >= 0.995 && share < 1 - 1e-12 ? ">99%" : `${Math.round(100 * share)}%`;
}

// Return the cautions on a verdict, the gravest first.
function cautions(results) {
  const names = [...results.keys()], said = [];
  const gaps = names.filter((name) => results.get(name) === null || (protocol.learned && results.get(name) === UNLISTED));
  const told = names.filter((name) => !gaps.includes(name));
  if (!told.length) said.push("The verdict rests on no result at all.");
  else if (gaps.length && told.every((name) => columns.get(name).known)) {
    said.push(`No test gave a result: the verdict rests only on ${andList(told)}.`);
  }
  if (gaps.length) said.push(`The verdict was reached past missing results: ${andList(gaps)}.`);
  return said;
}

function probabilities(figures, totals) {
  const logs = figures.probabilities.map((share, n) => Math.log(share) + sum((figures.per_point ?? []).map((own, t) => own[n] * totals[t])));
  const odds = logs.map((log) => Math.exp(log - Math.max(...logs)));
  return odds.map((own) => own / sum(odds));
}

// Return the probability and the real cases behind the verdict that a walk has come to, in words.
function figuresOf(walk, results) {
  if (!protocol.informed) return ["The protocol was given no past cases, so there is no probability and no count of real cases."];
  const met = walk.taken.map((target) => protocol.figures[target.figures]);
  let figures = met.at(-1);
  while (figures?.ways) figures = figures.ways.find((way) => fits(way, results, walk.totals))?.then;
  if (!figures) return [protocol.learned ? "The policy has no figures for this way." : "No past case ended this way, so there is no probability."];
  const [source, cases] = protocol.learned ? ["the model", "training"] : ["past cases", "past"];
  const likeliest = probabilities(met.findLast((own) => own?.per_point) ?? figures, walk.totals).map((share, n) => [protocol.classes[n], share])
    .sort((one, other) => other[1] - one[1]).slice(0, MOST_CLASSES);
  const probability = `Probability, by ${source}: ${likeliest.map(([name, share]) => `${name} ${perCent(share)}`).join(", ")}.`;
  if (!figures.counts) return [probability, "The policy has no count of real cases for this way."];
  const few = protocol.classes.length <= MOST_CLASSES;
  const found = figures.counts.flatMap((count, n) => (few || count > 0 ? [`${protocol.classes[n]} ${count}`] : []));
  return [probability, `Real ${cases} cases that end this way, with or without such gaps: ${found.join(", ") || "none"}.`];
}
