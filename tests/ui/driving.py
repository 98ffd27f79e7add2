"""What a user does to a dashboard, and reads from it, as Playwright steps."""

from playwright.sync_api import expect

from tests.ui.programs import DIM, FILE, NODE, WEIGHT


def block(dashboard, id):
    return dashboard.locator(f'[data-block="{id}"]')


def figure(dashboard, label):
    """The large figure of a tile."""
    return dashboard.get_by_role("listitem", name=label, exact=True).locator(".ii-value")


def row_count(dashboard, id):
    return block(dashboard, id).get_by_role("status")


def column(dashboard, id, number):
    """The drawn cells of a table's column, counted from 1."""
    return block(dashboard, id).locator(f"[role=gridcell]:nth-child({number})")


def open_tab(dashboard, name):
    """Opens a tab, or the view of the Time tab that has this name."""
    tab = dashboard.get_by_role("tab", name=name)
    dashboard.get_by_role("tab").first.wait_for()
    if name in ("Layers", "Kernels", "Commands", "Graph") and not tab.count():
        dashboard.get_by_role("tab", name="Time").click()
        tab = dashboard.get_by_role("navigation").get_by_role("button", name=name)
    tab.click()


def property_box(dashboard, key):
    """The box of a device's property, with its group unfolded."""
    box = dashboard.get_by_role("textbox", name=key, exact=True, include_hidden=True)
    box.evaluate("(box) => box.closest('details')?.setAttribute('open', '')")
    return box


def drag(slider, share):
    """Drags a slider's thumb to a share of its track, as a mouse does."""
    slider.scroll_into_view_if_needed()
    box, mouse = slider.bounding_box(), slider.page.mouse
    now = int(slider.input_value()) / int(slider.get_attribute("max"))
    y = box["y"] + box["height"] / 2
    mouse.move(box["x"] + 8 + now * (box["width"] - 16), y)
    mouse.down()
    mouse.move(box["x"] + share * box["width"], y, steps=6)
    mouse.up()


def click_on(mark):
    """Clicks a part of a chart. plotly listens on a layer above it, and wants a hover first."""
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    mark.page.locator(".hoverlayer .hovertext").first.wait_for()
    mark.click(force=True)


def click_treemap(dashboard, text):
    click_on(dashboard.locator(".treemap .slice text").filter(has_text=text).first)


def assert_names_are_literal(dashboard):
    """For the dashboard of `programs.hostile`, with its dimension bound."""
    markup = dashboard.locator("img, a, script, b")
    expect(dashboard.get_by_role("heading", level=2)).to_have_text(FILE)
    open_tab(dashboard, "Constants")
    expect(column(dashboard, "constants", 1)).to_have_text([WEIGHT])
    click_treemap(dashboard, WEIGHT)
    expect(block(dashboard, "source")).to_contain_text(NODE)
    expect(markup).to_have_count(0)
    open_tab(dashboard, "Memory")
    expect(block(dashboard, "curve").locator(".xtitle")).to_have_text(DIM)
    block(dashboard, "slab").locator(".point").last.wait_for()
    plot = block(dashboard, "timeline").locator(".nsewdrag")
    plot.hover(force=True, position={"x": 0.9 * plot.bounding_box()["width"], "y": 60})
    expect(block(dashboard, "timeline").locator(".hovertext")).to_contain_text(NODE)
    for name in dashboard.get_by_role("tab").all_inner_texts():
        expect(markup).to_have_count(0)
        open_tab(dashboard, name)
    expect(markup).to_have_count(0)
