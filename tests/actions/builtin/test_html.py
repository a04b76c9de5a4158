import pytest

from rolecall.actions.builtin.html import to_markdown


def test_html_becomes_text_with_its_structure():
    html = """<!doctype html><title>Fruit &amp; veg</title><style>p {}</style><script>if (a<b) "<p>"</script>
        <nav><nav>menu</nav>menu</nav><!-- note --><h2 id="a > b">Prices</h2><div hidden><div>x</div>x</div>
        <p>See   the <a href="../list?a=1&amp;b=2">full <b>list</b></a>, 1 < 2.<svg/>
        <ul><li>apple<li>pear</ul><table><tr><th>a<th>b<tr><td>1<td>2</table><pre>if x:\n    y</pre>"""
    assert to_markdown(html, "https://shop.example/a/b").split("\n\n") == [
        "Fruit & veg",
        "## Prices",
        "See the [full list](https://shop.example/list?a=1&b=2), 1 < 2.",
        "- apple\n- pear",
        "| a | b |\n| --- | --- |\n| 1 | 2 |",
        "```\nif x:\n    y\n```",
    ]


def test_only_links_that_a_model_could_fetch_are_kept():
    links = ["#top", "javascript:go()", "http://[", "/" + "x" * 300, "b"]
    html = '<base href="/docs/">' + " ".join(f'<a href="{link}">a_{n}</a>' for n, link in enumerate(links))
    assert to_markdown(html, "https://a.example/") == "a_0 a_1 a_2 a_3 [a_4](https://a.example/docs/b)"


@pytest.mark.parametrize("junk", ["<!--", "<a ", '<a b="', "<script>", "<?", "<div>"])
def test_markup_that_never_closes_does_not_hang_it(junk):
    assert to_markdown("<p>text</p>" + junk * 50_000) == "text"


@pytest.mark.parametrize("tag", ['<script src="a.js"/>', "<iframe/>", "<textarea />", "<div hidden/>"])
def test_a_self_closed_element_does_not_swallow_the_page(tag):
    assert to_markdown(f"<p>a</p>{tag}<p>b</p>") == "a\n\nb"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><td><h1>T</h1><p>one<pre>a\n  b</pre>", "# T\n\none\n\n```\na\n  b\n```"),
        ("<tr><td><table><tr><td>1<td>a<tr><td>2<td>b</table>", "| 1 | a |\n| --- | --- |\n| 2 | b |"),
        ("<caption>Cap</caption><tr><th>a<tr><td>1<td>2<td>3", "Cap\n\na\n\n1 | 2 | 3"),
        ("<tr><th colspan=2>a<tr><td>1<td>2", "a\n\n1 | 2"),
    ],
    ids=["layout", "nested", "uneven", "spans"],
)
def test_a_table_that_markdown_cannot_hold_keeps_its_rows_and_blocks(rows, text):
    assert to_markdown(f"<table>{rows}</table>") == text
