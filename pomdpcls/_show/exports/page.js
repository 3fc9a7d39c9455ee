// Leading a case through, on the screen and in its printed record. Names are only ever set as text.

const DOUBLE_TAP = { milliseconds: 500, pixels: 40 };  // a second tap so soon and so near was not aimed anew
const byId = (id) => document.getElementById(id);
const form = byId("now");
const answers = [];  // for each form that has been filled in, its step and what its fields gave
const money = (amount) => (amount > 0 && amount < 0.1 ? amount.toPrecision(2) : amount.toFixed(2));
const paragraph = (text, className = "") => element("p", { className }, text);
const link = (step) => element("a", { href: `#step-${protocol.steps.indexOf(step) + 1}` }, step.name);

function ask({ wanted, done, asked, path }) {
  const fields = [...new Set(wanted.map((read) => read.column))].map((name) => field(columns.get(name)));
  const unpaid = [...new Set(wanted.map((read) => read.test))]
    .filter((name) => name !== null && !done.includes(name) && !tests.get(name).known);
  const order = unpaid.filter((name) => !asked.includes(name));
  const price = bill([...done, ...unpaid], false) - bill(done, false);
  const wait = Math.max(0, ...order.map((name) => tests.get(name).wait ?? 0));
  const extra = unpaid.some((name) => tests.get(name).extra) ? " and perhaps extras" : "";
  const heading = order.length ? `Order ${andList(order)}${order.length > 1 ? " together" : ""}`
    : `Check ${andList(fields.map((field) => field.name))}`;
  const cost = `${order.length ? "Costs" : "Ordered earlier. With a result it costs"} ${money(price)}${extra}${wait ? `; wait ${wait}` : ""}.`;
  const alert = element("p", { role: "alert" });
  form.replaceChildren(
    paragraph(link(path.at(-1)), "step"), element("h2", {}, heading), paragraph(unpaid.length ? cost : "No charge.", "faint"),
    ...fields.flatMap((field) => field.parts), alert, element("button", { type: "submit" }, "Next"));
  form.onsubmit = (event) => {
    event.preventDefault();
    try {
      const given = fields.map((field) => field.read());
      const doubts = given.flatMap(({ doubt }) => (doubt ? [`${doubt}.`] : []));
      const question = [...doubts, "Correct it, or press Next again if it is right."].join(" ");
      if (doubts.length && alert.textContent !== question) throw new Error(question);
      answers.push({ step: path.at(-1), given });
      show();
    } catch (error) {
      alert.textContent = error.message;
      alert.scrollIntoView({ block: "nearest" });
    }
  };
  form.querySelector("input, select").focus({ preventScroll: true });
}

function conclude(walk, results) {
  const warnings = cautions(results), figures = figuresOf(walk, results);
  const overridden = answers.flatMap(({ given }) => given).filter(({ doubt }) => doubt).map(({ name }) => name);
  form.className = warnings.length ? "verdict wary" : "verdict";
  form.replaceChildren(...warnings.map((text) => paragraph(text, "caution")), element("h2", {}, `Verdict: ${walk.verdict}`));
  (warnings.length ? form : byId("figures")).append(...figures.map((text) => paragraph(text)));
  if (overridden.length) form.append(paragraph(`A question about ${andList(overridden)} was overridden.`, "caution"));
}

function spending({ done, waited }) {
  const spent = bill(done, false), waiting = waited * (protocol.costs.waiting?.cost ?? 0);
  const text = `Spent so far: ${money(spent)}${bill(done, true) > spent ? ", before extras" : ""}.`;
  if (!waited) return text;
  return `${text} Waited: ${+waited.toFixed(6)}.${waiting ? ` The wait costs ${money(waiting)}, which makes ${money(spent + waiting)} in all.` : ""}`;
}

function entry(step, { name, words, doubt }) {
  const mark = doubt ? [" ", element("strong", { className: "caution" }, `Overridden: ${doubt}.`)] : [];
  return element("li", {}, `${name}: ${words} `, element("span", { className: "faint" }, "– ", link(step)), ...mark);
}

function show() {
  const results = new Map(answers.flatMap(({ given }) => given.map(({ name, value }) => [name, value])));
  const walk = follow(results);
  const scores = protocol.totals.map((total, n) => `${total.label}: ${+walk.totals[n].toFixed(6)}.`);
  byId("trail").replaceChildren(...answers.flatMap(({ step, given }) => given.map((one) => entry(step, one))));
  byId("score").textContent = scores.length ? [...scores, protocol.direction].join(" ") : "";
  byId("spent").textContent = spending(walk);
  byId("figures").replaceChildren();
  byId("back").disabled = byId("again").disabled = byId("print-case").disabled = !answers.length;
  form.className = walk.reason ? "wary" : "";
  if (walk.wanted) ask(walk);
  else if (!walk.reason) conclude(walk, results);
  else {
    const why = element("p", {}, "This case has left the protocol: ", link(walk.path.at(-1)), ` has no rule for ${walk.reason}.`);
    form.replaceChildren(element("h2", {}, "No verdict"), why);
  }
  if (form.getBoundingClientRect().top < 0) form.scrollIntoView();
  record(walk);
}

// Keep a copy of the case for the printer, with no form to fill in.
function record(walk) {
  const copy = (id, tag) => element(tag, { className: byId(id).className }, ...byId(id).cloneNode(true).childNodes);
  const outcome = walk.wanted ? paragraph("No verdict yet.") : copy("now", "div");
  outcome.classList.add("outcome");
  byId("record").replaceChildren(...(answers.length ? [
    element("h2", {}, "The case"), paragraph(`Entered ${new Date().toLocaleString()}`, "faint"), outcome,
    copy("figures", "div"), copy("score", "p"), copy("spent", "p"), copy("trail", "ul"),
  ] : []));
}

function printOnly(part) {
  document.body.dataset.print = part;
  window.print();
}

// A tap on a button redraws the page, so the second half of a double tap would land on whatever came there.
let lastTap = null;
document.addEventListener("input", () => { lastTap = null; });
document.addEventListener("click", (event) => {
  if (!event.detail) return;  // from the keyboard
  const again = lastTap && event.timeStamp - lastTap.timeStamp < DOUBLE_TAP.milliseconds
    && Math.hypot(event.clientX - lastTap.clientX, event.clientY - lastTap.clientY) < DOUBLE_TAP.pixels;
  if (again && !(event.target === byId("back") && lastTap.target === byId("back"))) {
    event.preventDefault();
    event.stopPropagation();
  } else lastTap = event.target.matches("button") ? event : null;
}, { capture: true });

// A case is a patient's data on what may be a shared computer, so it is never stored: leaving asks first.
window.addEventListener("beforeunload", (event) => { if (entered.size) event.preventDefault(); });
window.addEventListener("afterprint", () => { delete document.body.dataset.print; });
byId("back").onclick = () => { answers.pop(); show(); };
byId("again").onclick = () => { answers.length = 0; entered.clear(); show(); };
byId("print-case").onclick = () => printOnly("record");
byId("print").onclick = () => printOnly("steps");
show();
