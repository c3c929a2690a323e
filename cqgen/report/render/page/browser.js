"use strict";
// Stories and replies are untrusted, so they enter the page only as text nodes.

const PAIRS_A_PAGE = 5;
const TAGS = { fixed: "fixed", broken: "broken", differs: "twin differs" };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function folded(summary, body) {
  return element("details", "", element("summary", "", ...summary), body);
}

function outcomeView(run, name) {
  const grade = run.score === null ? "" : run.score === 1 ? "right" : "wrong";
  const mark = run.score === null ? "" : run.score === 1 ? "✓" : run.score === 0 ? "✗" : `(${run.score.toFixed(2)})`;
  const line = [element("span", "who", `${name}: `), element("span", grade, `${run.answer} ${mark}`)];
  if ("again" in run) {
    const [first, second] = [run.reply, run.again].map((text) => element("pre", "", text || "(empty)"));
    const turns = element("div", "", first, element("p", "who", "Asked for the answer alone:"), second);
    return folded([...line, element("span", "tag", "asked again")], turns);
  }
  return run.reply ? folded(line, element("pre", "", run.reply)) : element("p", "", ...line);
}

function entryView(entry, number, runs, choose) {
  const tags = entry.tags.filter((tag) => tag in TAGS).map((tag) => element("span", `tag ${tag}`, TAGS[tag]));
  const title = element("button", "", element("span", "number", String(number)), entry.title, ...tags);
  title.type = "button";
  title.dir = "auto";
  title.addEventListener("click", choose);
  const gold = [element("span", "who", `${entry.speaker || "everyone"}: `), element("b", "", entry.gold)];
  const candidates = (entry.candidates || []).map((text) => element("li", "", text));
  return element(
    "div",
    "entry",
    title,
    candidates.length ? folded(gold, element("ol", "", ...candidates)) : element("p", "", ...gold),
    entry.remark && element("p", "remark", entry.remark),
    ...entry.runs.map((run, at) => outcomeView(run, runs[at])),
  );
}

function storyView(story, runs, filter) {
  const matches = (entry) => !filter || entry.tags.includes(filter);
  const turns = story.turns.map(([speaker, text], at) => {
    const numbers = story.entries.map(
      (entry, index) => entry.evidence.includes(at) && element("span", "number", String(index + 1)),
    );
    const turn = element("p", "turn", speaker && element("b", "", `${speaker}: `), text, ...numbers);
    turn.dir = "auto";
    return turn;
  });
  const talk = element("div", "turns", ...turns);
  talk.tabIndex = 0;
  talk.lang = story.language || "";
  let chosen = null;
  const entries = story.entries.map((entry, index) => {
    const view = entryView(entry, index + 1, runs, () => {
      chosen = chosen === entry ? null : entry;
      shade();
      const first = talk.querySelector(".evidence");
      if (chosen && first) talk.scrollTop = first.offsetTop - 30;
    });
    view.classList.toggle("other", !matches(entry));
    return view;
  });

  function shade() {
    const lit = chosen ? [chosen] : story.entries.filter(matches);
    turns.forEach((turn, at) => turn.classList.toggle("evidence", lit.some((entry) => entry.evidence.includes(at))));
    entries.forEach((view, at) => view.firstChild.setAttribute("aria-pressed", story.entries[at] === chosen));
  }

  shade();
  const about = [story.category, story.language, story.setting].filter(Boolean).join(" · ");
  const heading = element("h3", "", story.id, element("small", "", about));
  return element("article", "story", heading, talk, element("div", "", ...entries));
}

function startBrowser(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const [filter, category, search, previous, next] = ["filter", "category", "search", "previous", "next"].map(
    (name) => root.querySelector(`[name=${name}]`),
  );
  const categories = [...new Set(data.pairs.flat().map((story) => story.category).filter(Boolean))].sort();
  filter.append(new Option("everything", ""), ...data.filters.map(([tag, name]) => new Option(name, tag)));
  category.append(new Option("any", ""), ...categories.map((name) => new Option(name, name)));
  let page = 0;

  function wanted(story) {
    if (filter.value && !story.entries.some((entry) => entry.tags.includes(filter.value))) return false;
    if (category.value && story.category !== category.value) return false;
    const query = search.value.trim().toLowerCase();
    if (!query) return true;
    story.text ??= [story.id, ...story.turns.flat(), ...story.entries.map((entry) => entry.title)].join("\n").toLowerCase();
    return story.text.includes(query);
  }

  function draw() {
    const found = data.pairs.filter((pair) => pair.some(wanted));
    const pages = Math.ceil(found.length / PAIRS_A_PAGE);
    const views = found
      .slice(page * PAIRS_A_PAGE, (page + 1) * PAIRS_A_PAGE)
      .map((pair) => element("div", "pair", ...pair.map((story) => storyView(story, data.runs, filter.value))));
    root.querySelector(".pairs").replaceChildren(...views);
    const count = found.flat().filter(wanted).length;
    const omitted = data.omitted ? ` (${data.omitted} more are only in stories.jsonl)` : "";
    root.querySelector("output").textContent = pages
      ? `${count} ${count === 1 ? "story" : "stories"}${omitted}, page ${page + 1} of ${pages}`
      : "No story matches";
    previous.disabled = page === 0;
    next.disabled = page + 1 >= pages;
  }

  function turnTo(number) {
    page = number;
    draw();
    if (root.getBoundingClientRect().top < 0) root.scrollIntoView();
  }

  for (const control of [filter, category, search]) control.addEventListener("input", () => turnTo(0));
  previous.addEventListener("click", () => turnTo(page - 1));
  next.addEventListener("click", () => turnTo(page + 1));
  draw();
}

document.querySelectorAll(".browser").forEach(startBrowser);
