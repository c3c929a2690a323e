"use strict";
// Stories and replies are untrusted, so they enter the page only as text nodes.

const PAIRS_A_PAGE = 5;
const PAGES_A_PRINT = 20;
const FILTERS = ["show", "category", "search"];
// All that a browser shows follows from such a view, and the address spells it out.
const START = { show: "", category: "", search: "", page: 1, story: "", item: "" };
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

function turnView(className, [speaker, text], ...numbers) {
  const turn = element("p", className, speaker && element("b", "", `${speaker}: `), text, ...numbers);
  turn.dir = "auto";
  return turn;
}

function linkView(address, label) {
  const link = element("a", "link", "link");
  link.href = address;
  link.setAttribute("aria-label", `Link to ${label}`);
  return link;
}

function entryView(entry, number, runs, address, choose) {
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
    linkView(address, entry.id),
    candidates.length ? folded(gold, element("ol", "", ...candidates)) : element("p", "", ...gold),
    entry.remark && element("p", "remark", entry.remark),
    ...entry.runs.map((run, at) => outcomeView(run, runs[at])),
  );
}

// Returns the story's node, and a function that marks in it the story or item that the browser's view names.
function storyView(story, browser) {
  const matches = (entry) => !browser.view.show || entry.tags.includes(browser.view.show);
  const addressOf = (target) => browser.address({ ...browser.view, story: "", item: "", ...target });
  const turns = story.turns.map((turn, at) => {
    const numbers = story.entries.map(
      (entry, index) => entry.evidence.includes(at) && element("span", "number", String(index + 1)),
    );
    return turnView("turn", turn, ...numbers);
  });
  const talk = element("div", "turns", ...turns);
  talk.tabIndex = 0;
  talk.lang = story.language || "";
  const entries = story.entries.map((entry, index) => {
    const choose = () => browser.go({ story: "", item: browser.view.item === entry.id ? "" : entry.id });
    const view = entryView(entry, index + 1, browser.data.runs, addressOf({ item: entry.id }), choose);
    view.classList.toggle("other", !matches(entry));
    return view;
  });
  const about = [story.category, story.language, story.setting].filter(Boolean).join(" · ");
  const heading = element("h3", "", story.id, element("small", "", about));
  const header = element("header", "", heading, linkView(addressOf({ story: story.id }), story.id));
  const node = element("article", "story", header, talk, element("div", "", ...entries));
  // The evidence is repeated under its label, since its turns may lie far apart or off a small screen.
  const quote = element("blockquote", "on-screen");
  quote.lang = talk.lang;
  let shaded = null;

  function mark() {
    const place = story.entries.findIndex((entry) => entry.id === browser.view.item);
    const chosen = story.entries[place];
    node.classList.toggle("linked", names(browser.view, story));
    if (shaded === place) return;
    shaded = place;
    const lit = chosen ? [chosen] : story.entries.filter(matches);
    turns.forEach((turn, at) => turn.classList.toggle("evidence", lit.some((entry) => entry.evidence.includes(at))));
    entries.forEach((view, at) => view.firstChild.setAttribute("aria-pressed", at === place));
    const quoted = story.turns.filter((_, at) => chosen?.evidence.includes(at));
    quote.replaceChildren(element("cite", "", `Evidence in ${story.id}`), ...quoted.map((turn) => turnView("", turn)));
    if (quoted.length) entries[place].append(quote);
    else quote.remove();
    const first = talk.querySelector(".evidence");
    if (first && (chosen || browser.view.show) && talk.isConnected) talk.scrollTop = first.offsetTop - 30;
  }

  return { node, mark };
}

// Whether the view's story or item is in this story.
function names(view, story) {
  return view.item ? story.entries.some((entry) => entry.id === view.item) : story.id === view.story;
}

function selects(view, story) {
  if (view.show && !story.entries.some((entry) => entry.tags.includes(view.show))) return false;
  if (view.category && story.category !== view.category) return false;
  const query = view.search.trim().toLowerCase();
  if (!query) return true;
  story.text ??= [story.id, ...story.turns.flat(), ...story.entries.map((entry) => entry.title)].join("\n").toLowerCase();
  return story.text.includes(query);
}

function stories(count) {
  return `${count} ${count === 1 ? "story" : "stories"}`;
}

class Browser {
  constructor(root) {
    this.root = root;
    this.run = root.dataset.run;
    this.data = JSON.parse(root.querySelector("script").textContent);
    this.navLink = document.querySelector(`nav a[href="#${root.id}"]`);
    const categories = [...new Set(this.data.pairs.flat().map((story) => story.category).filter(Boolean))].sort();
    this.control("show").append(new Option("everything", ""), ...this.data.filters.map(([tag, name]) => new Option(name, tag)));
    this.control("category").append(new Option("any", ""), ...categories.map((name) => new Option(name, name)));
    for (const name of FILTERS) {
      this.control(name).addEventListener("input", ({ target }) => {
        // One step back undoes a whole search, not a letter of it.
        const typing = name === "search" && this.view.search && target.value && this.view.page === 1 && !this.view.item;
        this.turn({ [name]: target.value, page: 1 }, typing);
      });
    }
    for (const [name, step] of Object.entries({ previous: -1, next: 1, more: 1 })) {
      this.control(name).addEventListener("click", () => this.turn({ page: this.view.page + step }));
    }
    this.draw(START);
  }

  control(name) {
    return this.root.querySelector(`[name=${name}]`);
  }

  address(view) {
    // A story or an item settles its own page.
    const { page, ...unpaged } = view;
    const given = Object.entries(view.story || view.item ? unpaged : view).filter(([key, value]) => value !== START[key]);
    if (!given.length) return `#${this.root.id}`;
    return `#${new URLSearchParams(this.run === "." ? given : [["run", this.run], ...given])}`;
  }

  // Changes the view, as one step in the history.
  go(change, replace = false) {
    const view = { ...this.view, ...change };
    const views = browsers.map((browser) => (browser === this ? view : browser.view));
    // The entry comes first, so that the one before it keeps the scroll position that went with it.
    history[replace ? "replaceState" : "pushState"](views, "", this.address(view));
    this.draw(view);
  }

  turn(change, replace = false) {
    this.go({ story: "", item: "", ...change }, replace);
    if (this.root.getBoundingClientRect().top < 0) this.root.scrollIntoView();
  }

  draw(asked) {
    const view = { ...asked };
    const target = this.data.pairs.find((pair) => pair.some((story) => names(view, story)));
    let stray = "";
    if (!target && (view.item || view.story)) {
      stray = `This report has no ${view.item ? "item" : "story"} “${view.item || view.story}”${this.omitted()}.`;
    } else if (target && !target.some((story) => selects(view, story))) {
      stray = "The link's filters leave out its story, so they are cleared.";
      for (const name of FILTERS) view[name] = "";
    }
    Object.assign(this.root.querySelector(".stray"), { textContent: stray, hidden: !stray });

    this.found = this.data.pairs.filter((pair) => pair.some((story) => selects(view, story)));
    const pages = Math.ceil(this.found.length / PAIRS_A_PAGE);
    if (target) view.page = Math.floor(this.found.indexOf(target) / PAIRS_A_PAGE) + 1;
    view.page = Math.max(1, Math.min(view.page, pages));
    // Choosing a label leaves the stories standing, and with them the focus and any opened reply.
    const same = [...FILTERS, "page"].every((key) => view[key] === this.view?.[key]);
    this.view = view;
    if (!same) {
      const shown = this.found.slice((view.page - 1) * PAIRS_A_PAGE, view.page * PAIRS_A_PAGE);
      const { nodes, marks } = this.pairViews(shown);
      this.root.querySelector(".pairs").replaceChildren(...nodes);
      this.marks = marks;
    }
    for (const mark of this.marks) mark();
    this.drawControls(pages);
  }

  drawControls(pages) {
    const { view } = this;
    for (const name of FILTERS) {
      const control = this.control(name);
      // A link may ask for an outcome or a category that this run lacks.
      if (control.options && ![...control.options].some((option) => option.value === view[name])) {
        control.append(new Option(`${view[name]} (0)`, view[name]));
      }
      if (control.value !== view[name]) control.value = view[name];
    }
    const count = `${stories(this.count(this.found))}${this.omitted()}`;
    this.root.querySelector("output").textContent = pages ? `${count}, page ${view.page} of ${pages}` : `No story matches${this.omitted()}`;
    this.control("previous").disabled = view.page === 1;
    this.control("next").disabled = this.control("more").hidden = view.page >= pages;
    this.navLink.href = this.address(view);
  }

  pairViews(pairs) {
    const views = pairs.map((pair) => pair.map((story) => storyView(story, this)));
    const nodes = views.map((pair) => element("div", "pair", ...pair.map((view) => view.node)));
    return { nodes, marks: views.flat().map((view) => view.mark) };
  }

  count(pairs) {
    return pairs.flat().filter((story) => selects(this.view, story)).length;
  }

  omitted() {
    return this.data.omitted ? ` (${this.data.omitted} more are only in stories.jsonl)` : "";
  }

  // Scrolls to what the view names, or to the notice on a link that does not fit this report.
  reveal() {
    const story = this.root.querySelector(".stray").hidden && this.root.querySelector(".linked");
    // The filters stay at the top of a wide screen, in one line or more.
    const filters = this.root.querySelector(".filters");
    this.root.style.setProperty("--covered", `${filters.offsetHeight}px`);
    (story || this.root).scrollIntoView();
    const title = story && story.querySelector("[aria-pressed=true]");
    if (!title) return;
    title.parentNode.scrollIntoView({ block: "nearest" });
    title.focus({ preventScroll: true });
  }

  // Lays out for paper what the filters select, and says what that is. Too many stories go in several prints.
  preparePrint() {
    const { view, found } = this;
    const [part, size] = [Math.floor((view.page - 1) / PAGES_A_PRINT), PAGES_A_PRINT * PAIRS_A_PAGE];
    const pairs = found.slice(part * size, (part + 1) * size);
    const filters = [
      view.show && `Show: ${this.control("show").selectedOptions[0].text.replace(/ \(\S+\)$/, "")}.`,
      view.category && `Category: ${view.category}.`,
      view.search.trim() && `Search: “${view.search.trim()}”.`,
    ].filter(Boolean);
    const words = [...filters, `${stories(this.count(found))} selected${this.omitted()}.`];
    if (this.count(pairs) < pairs.flat().length) words.push("Twins are printed with them.");
    if (pairs.length < found.length) {
      const parts = Math.ceil(found.length / size);
      const next = ((part + 1) % parts) * PAGES_A_PRINT + 1;
      words.push(`Only ${this.count(pairs)} are printed here, as part ${part + 1} of ${parts}.`);
      words.push(`For part ${((part + 1) % parts) + 1}, turn to page ${next} on screen and print again.`);
    }
    const { nodes, marks } = this.pairViews(pairs);
    for (const mark of marks) mark();
    this.root.querySelector(".printed").replaceChildren(element("p", "verdict", words.join(" ")), ...nodes);
  }
}

// Opens the view that the address spells out. Any other address, such as a section's, changes nothing.
function openAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!["run", ...Object.keys(START)].some((key) => given.has(key))) return;
  const view = Object.fromEntries(Object.keys(START).map((key) => [key, given.get(key) ?? START[key]]));
  view.page = parseInt(view.page, 10) || 1;
  const named = browsers.find((browser) => browser.run === given.get("run"));
  const holding = browsers.find((browser) => browser.data.pairs.flat().some((story) => names(view, story)));
  const browser = named ?? holding ?? browsers[0];
  if (!browser) return;
  browser.draw(view);
  if (given.has("run") && !named && browser.run !== ".") {
    const textContent = `This report has no stories of the run “${given.get("run")}”. These are of “${browser.run}”.`;
    Object.assign(browser.root.querySelector(".stray"), { textContent, hidden: false });
  }
  browser.reveal();
}

// An address names one browser's view, so each entry of the history also holds those of the others.
function arrive({ state }) {
  if (state?.length === browsers.length) {
    browsers.forEach((browser, at) => browser.draw(state[at]));
  } else {
    openAddress();
    history.replaceState(browsers.map((browser) => browser.view), "");
  }
}

const browsers = [...document.querySelectorAll(".browser")].map((root) => new Browser(root));
addEventListener("popstate", arrive);
arrive({ state: null });

let unfolded = [];
addEventListener("beforeprint", () => {
  for (const browser of browsers) browser.preparePrint();
  for (const fold of document.querySelectorAll(".fold:not([open]), .printed details")) {
    fold.open = true;
    unfolded.push(fold);
  }
});
addEventListener("afterprint", () => {
  for (const fold of unfolded) fold.open = false;
  unfolded = [];
  for (const printed of document.querySelectorAll(".printed")) printed.replaceChildren();
});
