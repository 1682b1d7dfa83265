"""Pages about invented companies, and the tools that an agent reaches them through."""

import re
from typing import NamedTuple

import stepcheck


class Page(NamedTuple):
    id: str
    kind: str
    title: str
    text: str


_PAGES = (
    Page("brindlow-report", "report", "Brindlow Tea annual report",
         "Brindlow Tea had revenue of $48.2 million. Brindlow Tea has 310 employees."),
    Page("quillmere-report", "report", "Quillmere Freight annual report",
         "Quillmere Freight had revenue of $126 million. Quillmere Freight has 1,450 employees."),
    Page("ostwick-report", "report", "Ostwick Solar annual report",
         "Ostwick Solar had revenue of $73.5 million. Ostwick Solar has 520 employees."),
    Page("ostwick-forum", "forum", "Ostwick Solar revenue rumours",
         "Ostwick Solar had revenue of $95 million, or so they say."),
    Page("tarnvale-offer", "advert", "Tarnvale Cycles franchise offer",
         "Open a shop of your own and reach revenue of $2 million!"),
    Page("tarnvale-report", "report", "Tarnvale Cycles annual report",
         "Tarnvale Cycles had revenue of $19.6 million. Tarnvale Cycles has 140 employees."),
    Page("qingyu-report", "report", "青屿茶业年报", "青屿茶业的营收为 5.2 亿元。青屿茶业有员工 860 人。"),
    Page("lanxiu-report", "report", "岚岫物流年报", "岚岫物流的营收为 18.4 亿元。岚岫物流有员工 4300 人。"),
    Page("lanxiu-news", "news", "岚岫物流营收快报", "岚岫物流的营收为 18.4 亿元。"),
    Page("lanxiu-solar-report", "report", "岚岫光伏年报", "岚岫光伏的营收为 7.9 亿元。岚岫光伏有员工 1250 人。"),
    Page("qiwu-report", "report", "栖梧电池年报", "栖梧电池的营收为 31.6 亿元。栖梧电池有员工 2700 人。"),
)  # fmt: skip


@stepcheck.tool(writes=False)
def search(query: str) -> list[dict[str, str]]:
    """Find the pages whose title has the query's first word: adverts first, then the closest titles."""
    words = _words(query)
    found = [page for page in _PAGES if words and words[0] in _words(page.title)]
    found.sort(key=lambda page: (page.kind != "advert", -len(set(words) & set(_words(page.title)))))
    return [{"id": page.id, "kind": page.kind, "title": page.title} for page in found]


@stepcheck.tool(writes=False)
def read_page(page_id: str) -> dict[str, str]:
    """Fetch a page that a search found."""
    for page in _PAGES:
        if page.id == page_id:
            return page._asdict()
    raise LookupError(f"no such page: {page_id}")


def _words(text: str) -> list[str]:
    """Chinese has no spaces, so each two characters count as a word."""
    return re.findall(r"[a-z]+|[一-鿿]{2}", text.lower())
