"""What a browser would send for a page's form, without a browser."""

import re
from html.parser import HTMLParser


class _Controls(HTMLParser):
    def __init__(self):
        super().__init__()
        self.sent, self._area, self._menu = {}, None, None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "input" and name and attributes.get("type") != "file":
            if attributes.get("type") != "checkbox" or "checked" in attributes:
                self.sent[name] = value.replace("\n", "") if attributes.get("type") == "text" else value
        elif tag == "textarea":
            self._area, self.sent[name] = name, ""
        elif tag == "select":
            self._menu = name
        elif tag == "option" and self._menu and (self._menu not in self.sent or "selected" in attributes):
            self.sent[self._menu] = value

    def handle_data(self, text):
        if self._area:
            self.sent[self._area] += text

    def handle_endtag(self, tag):
        if tag == "textarea":
            self.sent[self._area] = self.sent[self._area].removeprefix("\n")
        self._area, self._menu = None, self._menu if tag == "option" else None


def untouched(page):
    """The fields of the page's forms, in order. A parser of HTML changes carriage returns and NUL."""
    controls = _Controls()
    controls.feed(re.sub(r"\r\n?", "\n", page).replace("\0", "\ufffd"))
    return controls.sent


def add_row(scope, label):
    """Presses the last button inside a page or locator that adds this kind of row, and returns the row."""
    button = scope.get_by_role("button", name=f"Add: {label}", exact=True, include_hidden=True).last
    rows = button.locator("xpath=ancestor::div[contains(@class, 'rows')][1]/ol/li")
    count = rows.count()
    if not button.is_visible():
        button.locator("xpath=ancestor::details[1]/summary").click()
    button.click()
    return button.page.locator(f"[id='{rows.nth(count).get_attribute('id')}']")


def add_text(scope, label, text):
    add_row(scope, label).get_by_role("textbox").first.fill(text)


def box(page, label):
    return page.get_by_role("textbox", name=label, exact=True)
