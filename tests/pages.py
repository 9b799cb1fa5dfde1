"""Reads the report and the audit's page as a browser would."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from PIL import Image

HOSTILE = ['"><script>alert(1)</script>', "猫 {{ 7*7 }} &amp; <img src=x>"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text.read_text("utf-8") if isinstance(text, Path) else text.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def images(self, alt):
        sources = [a["src"] for tag, a in self.tags if tag == "img" and a["alt"].startswith(alt)]
        contents = [base64.b64decode(source.partition(",")[2]) for source in sources]
        return [np.asarray(Image.open(io.BytesIO(content))) for content in contents]

    @property
    def command(self):
        return next(text for text in self.texts if text.startswith(("convlens ", "convlens.fit")))

    @property
    def text(self):
        return " ".join("".join(self.texts).split())

    def is_inert(self):
        """Whether it runs nothing and fetches nothing."""
        return all(
            tag not in ("script", "link", "a")
            and "onclick" not in attributes
            and attributes.get("src", "data:").startswith("data:")
            for tag, attributes in self.tags
        )
