// The fields in which results are given. _show/fields.py offers and questions the same in `ask`.

const entered = new Map();  // by column, what its field last held, so that Back finds it again
const folded = (text) => String(text).normalize("NFKC").replace(/[\s_]+/g, " ").trim().toLowerCase();
const outside = (range, value) => Boolean(range) && (value < range[0] || value > range[1]);
const measured = (column, value) => `${value} ${column.unit ?? ""}`.trim();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function number(text, name) {
  const typed = text.trim().replace("−", "-");
  if (/^[<>≤≥]/.test(typed)) throw new Error(`${name}: ${typed} is not a number. ${protocol.beyond_limit}`);
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(typed)) throw new Error(`${typed} can be read two ways: leave out the comma, or use a point.`);
  const value = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(typed) ? Number(typed.replace(",", ".")) : NaN;
  if (!Number.isFinite(value)) throw new Error(`${name} must be a number.`);
  return value;
}

// Say that a possible number may be a slip, if so.
function doubt(column, value) {
  const { name, choices, seen } = column, advice = "check for a slip, or other units";
  if (choices.some((choice) => choice.value === value)) return "";
  if (column.levels || (choices.length && value % 1)) {
    return `${value} is none of the known results of ${name} (${choices.map((choice) => choice.label).join(", ")})`;
  }
  if (column.positive && value < 0) return `${value} is negative, though the protocol's numbers for ${name} are all positive`;
  if (outside(column.credible, value)) return `${value} is far outside all past results of ${name}, which ran from ${seen[0]} to ${seen[1]}: ${advice}`;
  if (!outside(column.usual, value)) return "";
  return `${measured(column, value)} is rare for ${name}, which is usually ${column.usual[0]} to ${measured(column, column.usual[1])}: ${advice}`;
}

// Return the value that a typed text stands for, the same in words, and any doubt of it.
function typedResult(column, text) {
  const { name, labels = [], missing = [] } = column, word = folded(text);
  const coded = { value: null, words: `unavailable (${text.trim()} is a code for no result)` };
  if (missing.some((code) => folded(code) === word)) return coded;
  if (column.kind === "any") return protocol.no_result.includes(word) ? { value: null, words: "unavailable" } : { value: text, words: text };
  const value = labels.find(({ label }) => folded(label) === word)?.code ?? number(text, name);
  const labelled = labels.find(({ code }) => code === value);
  if (missing.includes(value)) return coded;
  if (labelled) return { value, words: labelled.label };
  if (outside(column.range, value)) throw new Error(`${name} cannot be ${value}, only ${column.possible}. Correct it, or tick that it is unavailable.`);
  return { value, words: measured(column, value), doubt: doubt(column, value) };
}

function field(column) {
  const { name, choices } = column, held = entered.get(name) ?? { choice: 0, text: "", gap: false };
  const numeric = column.kind === "number", others = column.closed ? [] : [numeric ? "another number" : "another result"];
  const input = element("input", { type: "text", autocomplete: "off", spellcheck: false, value: held.text });
  if (numeric && (column.positive || (column.credible ?? column.range)?.[0] >= 0)) input.inputMode = "decimal";  // such keypads lack a minus
  const select = element("select", {}, ...["", ...choices.map((choice) => choice.label), ...others].map((word) => new Option(word)));
  select.selectedIndex = held.choice;
  const gap = element("input", { type: "checkbox", checked: held.gap });
  const hint = element("span", { className: "faint" }, column.hint && ` (${column.hint})`);
  const label = element("label", {}, name, hint, choices.length ? select : input);
  const other = element("label", {}, "The number");
  const types = () => !choices.length || (numeric && select.selectedIndex > choices.length);
  const draw = () => {
    input.disabled = select.disabled = gap.checked;
    other.hidden = !(choices.length && types());
    if (!other.hidden && !other.contains(input)) other.append(input);
  };
  const keep = () => entered.set(name, { choice: select.selectedIndex, text: input.value, gap: gap.checked });
  input.oninput = select.onchange = gap.onchange = () => { keep(); draw(); };
  const result = () => {
    if (gap.checked) return { value: null, words: "unavailable" };
    if (types() ? !input.value.trim() : !select.selectedIndex) throw new Error(`Give ${name}, or tick that it is unavailable.`);
    if (types()) return typedResult(column, input.value);
    return { value: choices[select.selectedIndex - 1]?.value ?? UNLISTED, words: select.selectedOptions[0].text };
  };
  draw();
  return { name, parts: [label, element("label", { className: "gap" }, gap, " unavailable"), other], read: () => ({ name, ...result() }) };
}
