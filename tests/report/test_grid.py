"""The page of `cqgen infer`, in a real browser."""

from chromium import chromium
from infer_support import KETTLE, ROOF, infer, script_the_reader

MARKUP = "</script><img src=x onerror=alert(1)>"
STEPS = """
const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
const control = (name) => document.querySelector(`[name=${name}]`);
const seen = {head: texts("thead th"), first: texts("tbody tr:first-child > *"), pages: texts("output")};
seen.wide = document.documentElement.scrollWidth > innerWidth;
document.querySelector("tbody button").click();
const box = (selector) => document.querySelector(selector).getBoundingClientRect();
const [frame, turn] = [box("#transcript"), box(".evidence")];
seen.inView = frame.top <= turn.top && turn.bottom <= frame.bottom;
seen.opened = [...texts("#whose, #reading, .evidence"), texts(".turn").length, document.images.length];
document.querySelector("dialog button").click();
seen.closed = !document.querySelector("dialog").open;
control("next").click();
seen.second = texts("tbody th");
control("search").value = "TALK 49";
control("search").dispatchEvent(new Event("input"));
control("unshown").click();
seen.narrowed = texts("table th, table td");
return seen;
"""


def test_a_cell_opens_the_transcript_at_its_evidence(tmp_path, monkeypatch):
    script_the_reader(monkeypatch)
    said = [("Bo", "Hm.")] * 80 + [
        (MARKUP, f"The roof {MARKUP}"),
        ("Bo", "A fine roof."),
        *[("Bo", "So.")] * 40,
    ]
    talks = {MARKUP: [{"speaker": name, "text": text} for name, text in said]}
    talks |= {f"talk {n}": "Ana: Never a kettle.\nBo: No, never." for n in range(50)}
    infer(tmp_path, talks, [ROOF, KETTLE])
    with chromium(tmp_path / "profile") as tab:
        tab.send(
            "Emulation.setDeviceMetricsOverride", width=375, height=700, deviceScaleFactor=1, mobile=False
        )
        tab.open((tmp_path / "run" / "report.html").as_uri())
        seen = tab.run(STEPS)
    assert seen == {
        "head": ["Conversation", ROOF, KETTLE],
        "first": [MARKUP, "agree0.90", "·"],
        "pages": ["Page 1 of 2"],
        "wide": False,
        "inView": True,
        "opened": [
            f"{MARKUP} · everyone",
            "agree, confidence 0.90",
            f"80{MARKUP}: The roof {MARKUP}",
            "81Bo: A fine roof.",
            122,
            0,
        ],
        "closed": True,
        "second": ["talk 49"],
        "narrowed": ["Conversation", KETTLE, "talk 49", "disagree0.80"],
    }
