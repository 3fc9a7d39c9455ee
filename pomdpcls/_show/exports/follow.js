// Following the steps. A result is a number, a word, UNLISTED, or null if the test is unavailable.
"use strict";
const protocol = JSON.parse(document.getElementById("protocol").textContent);
const steps = new Map(protocol.steps.map((step) => [step.name, step]));
const columns = new Map(protocol.columns.map((column) => [column.name, column]));
const tests = new Map(Object.entries(protocol.costs.tests));
const fees = new Map(Object.entries(protocol.costs.groups ?? {}));
const limits = protocol.costs.limits ?? {};
const SLACK = 1e-9;  // a total that misses a bound by no more than this is taken to be on it
const UNLISTED = Symbol("another result");
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

function bill(names, withExtras) {
  const groups = new Set(names.map((name) => tests.get(name).group));
  const extras = withExtras ? names.flatMap((name) => tests.get(name).extra ?? []) : [];
  return sum([...names.map((name) => tests.get(name)), ...extras].map((item) => item.cost))
    + sum([...groups].map((group) => fees.get(group) ?? 0));
}

function allowed(order, done) {
  const after = [...new Set([...done, ...order])].filter((name) => !tests.get(name).known);
  const met = (name) => done.includes(name) || tests.get(name).known;
  return order.every((name) => (tests.get(name).requires ?? []).every(met))
    && after.length <= (limits.max_tests ?? Infinity)
    && bill(after, true) <= (limits.budget ?? Infinity) * (1 + 1e-12);
}

function fits(rule, results, totals) {
  const own = protocol.totals.findIndex((total) => total.name === rule.total);
  const value = own < 0 ? results.get(rule.when) : totals[own], slack = own < 0 ? 0 : SLACK;
  if ("by" in rule) {
    return totals.every((other, n) => n === own || value - other >= Math.max(rule.by - SLACK, n < own ? SLACK : -SLACK));
  }
  if ("unavailable" in rule) return rule.unavailable === (value === null);
  if (value === null) return false;
  if ("equals" in rule) return rule.equals.includes(value);
  if ("other_than" in rule) return !rule.other_than.includes(value);
  return value > (rule.above ?? -Infinity) + slack && value >= (rule.at_least ?? -Infinity) - slack
    && value < (rule.below ?? Infinity) - slack && value <= (rule.at_most ?? Infinity) + slack;
}

// Add a step's points to the totals, and return where it leads and for what reason.
function leave(step, results, totals) {
  const lacks = (name, rules) => results.get(name) === null && !rules.some((r) => r.when === name && r.unavailable);
  const gap = (name) => [step.unavailable, `having no result for ${name}`];
  const scored = [...new Set(step.points.map((entry) => entry.when))];
  for (const name of scored) {
    const entry = step.points.find((entry) => entry.when === name && fits(entry, results, totals));
    entry?.add.forEach((points, n) => { totals[n] += points; });
  }
  const blind = step.unavailable && ![...step.points, ...step.rules].some((rule) => "when" in rule);
  const missing = (blind ? step.reads.map((read) => read.column) : scored).find((name) => lacks(name, step.points));
  if (missing !== undefined) return gap(missing);
  for (const rule of step.rules) {
    if (fits(rule, results, totals)) return [rule.then];
    if ("when" in rule && lacks(rule.when, step.rules)) return gap(rule.when);
  }
  return [step.otherwise, "this result"];
}

// Go as far as the results reach: to the columns that a step wants, to a verdict, or to a reason for having none.
function follow(results) {
  const walk = { done: [], asked: [], path: [], taken: [], waited: 0, totals: protocol.totals.map((total) => total.start) };
  let step = protocol.steps[0];
  for (;;) {
    walk.path.push(step);
    let [target, reason] = [step.ruled_out, "a test that a limit or a prerequisite rules out"];
    if (allowed(step.order, walk.done)) {
      const wanted = step.reads.filter((read) => !results.has(read.column));
      if (wanted.length) return { ...walk, wanted };
      const told = step.reads.filter((read) => read.test !== null && results.get(read.column) !== null);
      const bought = [...new Set(told.map((read) => read.test))].filter((name) => !walk.done.includes(name));
      walk.done.push(...bought);
      walk.asked.push(...step.order);
      walk.waited += Math.max(0, ...bought.map((name) => tests.get(name).wait ?? 0));
      [target, reason] = leave(step, results, walk.totals);
    }
    if (!target) return { ...walk, reason };
    walk.taken.push(target);
    if ("verdict" in target) return { ...walk, verdict: target.verdict };
    step = steps.get(target.step);
  }
}
