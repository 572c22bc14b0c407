"""Reading a report's HTML back."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

VOID = {"meta", "link", "img"}


def parsed(html):
    tree = TreeBuilder()

    class Parser(HTMLParser):
        def handle_starttag(self, name, attributes):
            tree.start(name, dict(attributes))
            if name in VOID:
                tree.end(name)

        handle_endtag, handle_data = tree.end, tree.data

    Parser().feed(html.strip())
    return tree.close()


def texts(element):
    return [text for text in element.itertext() if text.strip()]


def rows(page, section):
    """The cells that are not blank, in all the tables of a section."""
    return [texts(row) for row in page.findall(f".//section[@id='{section}']//tr")]
