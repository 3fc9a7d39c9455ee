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

// Following the steps. A result is a number, a word, UNLISTED, or null if the test is unavailable.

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
  const walk = { done: [], waited: 0, totals: protocol.totals.map((total) => total.start) };
  let step = protocol.steps[0];
  for (;;) {
    let [target, reason] = [step.ruled_out, "a test that a limit or a prerequisite rules out"];
    if (allowed(step.order, walk.done)) {
      const wanted = step.reads.filter((read) => !results.has(read.column));
      if (wanted.length) return { ...walk, wanted };
      const told = step.reads.filter((read) => read.test !== null && results.get(read.column) !== null);
      const bought = [...new Set(told.map((read) => read.test))].filter((name) => !walk.done.includes(name));
      walk.done.push(...bought);
      walk.waited += Math.max(0, ...bought.map((name) => tests.get(name).wait ?? 0));
      [target, reason] = leave(step, results, walk.totals);
    }
    if (!target) return { ...walk, reason: `Step ${step.name} has no rule for ${reason}.` };
    if ("verdict" in target) return { ...walk, verdict: target.verdict };
    step = steps.get(target.step);
  }
}

// The page. Names are only ever set as text.

const form = document.getElementById("now");
const answers = [];  // for each form that has been filled in, its [column, result] pairs
const money = (amount) => (amount > 0 && amount < 0.1 ? amount.toPrecision(2) : amount.toFixed(2));

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function number(text, name) {
  const typed = text.trim().replace("−", "-");
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(typed)) throw new Error(`${typed} can be read two ways: leave out the comma, or use a point.`);
  const value = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(typed) ? Number(typed.replace(",", ".")) : NaN;
  if (!Number.isFinite(value)) throw new Error(`${name} must be a number.`);
  return value;
}

function field(column) {
  const choices = () => ["", ...column.results, "another result"].map((word, n) => new Option(word, n ? n - 1 : ""));
  const input = column.kind === "text" ? element("select", {}, ...choices())
    : element("input", { type: "text", autocomplete: "off" });
  if (column.kind === "number" && column.credible?.[0] >= 0) input.inputMode = "decimal";  // such keypads lack a minus
  const gap = element("input", { type: "checkbox", onchange: () => { input.disabled = gap.checked; } });
  const read = () => {
    if (gap.checked) return null;
    if (!input.value.trim()) throw new Error(`Give ${column.name}, or tick that it is unavailable.`);
    if (column.kind === "text") return column.results[input.value] ?? UNLISTED;
    if (column.kind === "number") return number(input.value, column.name);
    const word = input.value.normalize("NFKC").replace(/[\s_]+/g, " ").trim().toLowerCase();
    return protocol.no_result.includes(word) ? null : input.value;
  };
  const labels = [element("label", {}, column.name, input), element("label", { className: "gap" }, gap, " unavailable")];
  return { column, labels, read };
}

function doubt([name, value]) {
  const { credible, seen } = columns.get(name);
  if (typeof value !== "number" || !credible || (credible[0] <= value && value <= credible[1])) return "";
  return `${value} is far outside all past results of ${name}, which ran from ${seen[0]} to ${seen[1]}. `;
}

function ask({ wanted, done }) {
  const fields = [...new Set(wanted.map((read) => read.column))].map((name) => field(columns.get(name)));
  const order = [...new Set(wanted.map((read) => read.test))]
    .filter((name) => name !== null && !done.includes(name) && !tests.get(name).known);
  const price = bill([...done, ...order], false) - bill(done, false);
  const wait = Math.max(0, ...order.map((name) => tests.get(name).wait ?? 0));
  const extra = order.some((name) => tests.get(name).extra) ? " and perhaps extras" : "";
  const heading = order.length ? `Order ${order.join(", ")}${order.length > 1 ? " together" : ""}`
    : `Check ${fields.map((field) => field.column.name).join(", ")}`;
  const alert = element("p", { role: "alert" });
  form.replaceChildren(
    element("h2", {}, heading),
    element("p", { className: "faint" }, order.length ? `Costs ${money(price)}${extra}${wait ? `; wait ${wait}` : ""}.` : "No charge."),
    ...fields.flatMap((field) => field.labels), alert, element("button", { type: "submit" }, "Next"));
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      const given = fields.map((field) => [field.column.name, field.read()]);
      const doubts = given.map(doubt).join(""), question = `${doubts}Correct it, or press Next again if it is right.`;
      if (doubts && alert.textContent !== question) throw new Error(question);
      answers.push(given);
      show();
    } catch (error) {
      alert.textContent = error.message;
    }
  };
  form.querySelector("input, select").focus({ preventScroll: true });
}

function show() {
  const walk = follow(new Map(answers.flat()));
  const written = (value) => (value === null ? "unavailable" : value === UNLISTED ? "another result" : value);
  const items = answers.flat().map(([name, value]) => element("li", {}, `${name}: ${written(value)}`));
  const totals = protocol.totals.map((total, n) => ` ${total.name}: ${+walk.totals[n].toFixed(6)}.`);
  const extras = bill(walk.done, true) > bill(walk.done, false) ? ", before extras" : "";
  document.getElementById("trail").replaceChildren(...items);
  document.getElementById("spent").textContent =
    `Spent so far: ${money(bill(walk.done, false))}${extras}.${walk.waited ? ` Waited: ${walk.waited}.` : ""}${totals.join("")}`;
  document.getElementById("back").disabled = document.getElementById("again").disabled = !answers.length;
  form.className = walk.wanted ? "" : walk.reason ? "none" : "verdict";
  if (walk.wanted) ask(walk);
  else if (walk.reason) form.replaceChildren(element("h2", {}, "No verdict"), element("p", {}, `This case has left the protocol. ${walk.reason}`));
  else form.replaceChildren(element("h2", {}, `Verdict: ${walk.verdict}`));
}

document.getElementById("back").onclick = () => { answers.pop(); show(); };
document.getElementById("again").onclick = () => { answers.length = 0; show(); };
document.getElementById("print").onclick = () => window.print();
show();
