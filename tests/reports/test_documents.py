"""The Markdown and HTML reports, as their readers' software shows them."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from support.synthetic import case, everything, report, row

from pytest_triton_sim.gate.difference import difference
from pytest_triton_sim.model import Report
from pytest_triton_sim.reports import changes, html, markdown, terminal
from pytest_triton_sim.system import codec

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
ODD_TEXTS = [
    "<script>document.title=1</script>",
    '"><img src=x>&amp;</details>',
    "a|b\\|c",
    "`a` ``b``",
    "*a* __b__ ~c~ ~~d~~ [e](f) ![g](h) $i$ \\",
    "{{ 7*7 }} {% raw %}",
    "层归一化",
]
CONTROLS = "\x1b[2J\x00\x07\r\x9b\u202e\u2028\udc80"
CONTROLS_SHOWN = r"\x1b[2J\x00\x07\r\x9b\u202e\u2028\udc80"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def outline(self):
        return [(tag, sorted(attributes)) for tag, attributes in self.tags if tag != "code"]


def from_markdown(whole):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return Page(parser.render(markdown.render(whole)))


def from_html(whole):
    return Page(html.render(whole))


def saying(text):
    """The report of everything, with `text` in each string that a user or a tool supplies."""
    fixed = ("status", "evidence", "core", "inputs", "rule", "top_pipe", "memory", "unit")

    def add(data, key=""):
        if isinstance(data, dict):
            return {name: add(item, name) for name, item in data.items()}
        if isinstance(data, list):
            return [add(item, key) for item in data]
        return data + text if data and isinstance(data, str) and key not in fixed else data

    return codec.decode(Report, add(codec.encode(everything())))


@pytest.mark.parametrize("page", [from_markdown, from_html])
@pytest.mark.parametrize("text", ODD_TEXTS)
def test_users_text_stays_text(page, text):
    shown = page(saying(text))
    assert shown.outline == page(saying("x")).outline
    for before in ("x = tl.load(x_ptr + offsets)", "invalid syntax", "_unused", "timeout: why"):
        assert before + text in shown.text


@pytest.mark.parametrize(
    "render",
    [
        markdown.render,
        html.render,
        lambda whole: "\n".join(line.text for line in terminal.render(whole, verbose=True)),
        lambda whole: "\n".join(changes.render(difference(everything(), whole))),
    ],
)
def test_control_characters_are_shown_escaped(render):
    text = render(saying(CONTROLS))
    assert text.replace("\n", "").isprintable()
    assert CONTROLS_SHOWN in text


def test_markdown_has_a_table_and_strikes_out_no_estimate():
    page = from_markdown(everything())
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("tr"), tags.count("td")) == (15, 14 * 7)
    assert not {"s", "em", "ol", "a"} & set(tags)
    for said in ("~2,000 -> ~2,400 cycles (up ~20.0%)", "1. BLOCK=64", "withheld", "gate FAILED"):
        assert said in page.text


def test_markdown_mentions_and_links_nobody():
    text = markdown.render(report(problems=("@triton.jit in #12, see https://example.invalid/a",)))
    assert "`@triton.jit` in `#12`, see `https://example.invalid/a`" in text


def test_markdown_fits_in_a_comment_and_says_what_it_left_out():
    rows = [row(f"层{n}" * 8, case(n, file=f"{n}.py"), file=f"{n}.py") for n in range(600)]
    text = markdown.render(report(*rows, row("broken", status="failed", reason="why " * 10**5)))
    assert 10_000 < len(text.encode()) <= 65_536
    assert "| `broken` | **failed** |" in text
    assert re.search(r"and \d+ estimated \(see the HTML or JSON report\)", text)
    assert text.count("<details>") == text.count("</details>")


def test_html_refers_to_nothing_outside_itself():
    page = from_html(everything())
    anchors = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    links = {each[key] for _, each in page.tags for key in ("href", "src") if key in each}
    assert len(links) == 14
    assert links <= anchors
    assert not re.search(r"url\(|@import|<script|https?:", html.render(everything()))


def test_html_lists_hot_lines_whose_source_is_unknown():
    assert "tl.store(out_ptr + offsets" in from_html(report(row("k", case(), sources=()))).text


def test_html_numbers_lines_as_python_does():
    whole = row("k", case())
    (source,) = whole.sources
    source = replace(source, text=source.text.replace("def", "\fdef").replace("\n", "\r\n"))
    page = from_html(report(replace(whole, sources=(source,))))
    assert "~70%12    x = tl.load(x_ptr + offsets)\n" in page.text


# The report allows no script, so a page around it does the measuring.
PROBE = """<iframe src="report.html" width="%d" height="800" onload="
  const page = this.contentDocument, kernel = page.querySelector('#kernel-1');
  const width = element => element.getBoundingClientRect().width;
  document.body.textContent = JSON.stringify({
    title: page.title,
    overhang: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    loaded: this.contentWindow.performance.getEntriesByType('resource').length,
    bars: [...kernel.querySelectorAll('.bar span')].map(s => width(s) / width(s.parentNode)),
    shades: [...kernel.querySelectorAll('.source tbody tr')].map(
      line => getComputedStyle(line).backgroundColor),
    text: page.body.innerText,
  });"></iframe>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1280, 420])
def test_html_in_a_browser(tmp_path, width):
    (tmp_path / "report.html").write_text(html.render(saying(ODD_TEXTS[0])), encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE % width, encoding="utf-8")
    command = [
        CHROMIUM,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--allow-file-access-from-files",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    seen = json.loads(Page(dom.stdout).text)

    assert seen["title"].startswith("triton-sim gate FAILED")
    assert (seen["overhang"], seen["loaded"]) == (0, 0)
    assert seen["bars"] == pytest.approx([0.7, 0.3], abs=0.01)
    opacity = [float(re.findall(r"[\d.]+", colour)[3]) for colour in seen["shades"]]
    assert opacity[2] > opacity[4] > opacity[0] == opacity[1] == opacity[3] == 0
    for said in (ODD_TEXTS[0], "suspected memory-bound", "up ~20.0%", "rank, from estimates"):
        assert said in seen["text"]
