"use strict";
// Conversations and statements are untrusted, so they enter the page only as text nodes.

const LINES_A_PAGE = 50;
const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const statements = data.statements.map(({ text, sides }, place) => ({ text, place, sides: new Map(sides) }));
const lines = data.conversations.flatMap((conversation) => conversation.lines.map((line) => ({ conversation, ...line })));
let page = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.dir = "auto";
  node.append(...children.filter(Boolean));
  return node;
}

function readingOf(line, statement) {
  const [status, attitude, confidence, evidence] = line.cells[statement.place];
  const chance = confidence === null ? "" : confidence.toFixed(2);
  if (status !== "ok") return { kind: "failed", words: `no reading: ${status.replace("_", " ")}`, chance, evidence: [] };
  if (attitude === null) return { kind: "absent", words: "not shown", chance, evidence };
  return { kind: statement.sides.get(attitude) || "neutral", words: attitude, chance, evidence };
}

function openTranscript(line, statement) {
  const { words, chance, evidence } = readingOf(line, statement);
  find("#whose").textContent = `${line.conversation.id} · ${line.speaker ?? "everyone"}`;
  find("#asked").textContent = statement.text;
  find("#reading").replaceChildren(element("b", "", words), chance && `, confidence ${chance}`);
  const transcript = find("#transcript");
  transcript.replaceChildren();
  line.conversation.turns.forEach(([speaker, text], number) => {
    const said = [element("span", "number", String(number)), speaker && element("b", "", `${speaker}: `), text];
    transcript.append(element("p", evidence.includes(number) ? "turn evidence" : "turn", ...said));
  });
  find("dialog").showModal();
  transcript.scrollTop = (find(".evidence")?.offsetTop ?? 0) - transcript.clientHeight / 4;
}

function cellView(line, statement) {
  const { kind, words, chance } = readingOf(line, statement);
  const content = kind === "absent" ? ["·"] : [words, chance && element("small", "", chance)];
  const button = element("button", kind, ...content);
  button.type = "button";
  if (kind === "absent") button.ariaLabel = words;
  button.addEventListener("click", () => openTranscript(line, statement));
  return element("td", "", button);
}

function heading(scope, ...children) {
  return Object.assign(element("th", "", ...children), { scope });
}

function row(...cells) {
  return Object.assign(element("tr", "", ...cells), { dir: "ltr" });
}

function draw() {
  const wanted = find("[name=search]").value.trim().toLowerCase();
  const found = lines.filter((line) => `${line.conversation.id} ${line.speaker ?? ""}`.toLowerCase().includes(wanted));
  const isShown = (statement) => found.some((line) => readingOf(line, statement).kind !== "absent");
  const columns = find("[name=unshown]").checked ? statements.filter(isShown) : statements;
  const pages = Math.ceil(found.length / LINES_A_PAGE);
  const lineView = (line) => {
    const name = heading("row", line.conversation.id, line.speaker && element("small", "", line.speaker));
    return row(name, ...columns.map((statement) => cellView(line, statement)));
  };
  find("thead").replaceChildren(row(heading("col", "Conversation"), ...columns.map(({ text }) => heading("col", text))));
  find("tbody").replaceChildren(...found.slice(page * LINES_A_PAGE, (page + 1) * LINES_A_PAGE).map(lineView));
  find("output").textContent = pages ? `Page ${page + 1} of ${pages}` : "Nothing matches";
  find("[name=previous]").disabled = page === 0;
  find("[name=next]").disabled = page + 1 >= pages;
}

function turnTo(number) {
  page = number;
  draw();
  find(".grid").scrollTop = 0;
}

find("[name=search]").addEventListener("input", () => turnTo(0));
find("[name=unshown]").addEventListener("input", draw);
find("[name=previous]").addEventListener("click", () => turnTo(page - 1));
find("[name=next]").addEventListener("click", () => turnTo(page + 1));
draw();
