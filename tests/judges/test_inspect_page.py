"""The page of `inspect`, in a real browser."""

import pytest

from tests.allocators.pools import fragmented, saved
from tests.harness import eventually, run
from tests.judges.mouse import double_click_slowly, drag_across

pytestmark = pytest.mark.judge

NAME = '<a href="//x">%{y}</a><b>&amp;.py'


@pytest.fixture
def page(visit, tmp_path):
    path = tmp_path / "page.html"
    run("inspect", saved(tmp_path, fragmented(NAME).snapshot()), "--html", path, check=True)
    page = visit(path)
    for chart in ("#timeline", "#block-map"):
        page.wait_for_selector(f"{chart} .legendtext")
    return page


def test_it_draws_offline_and_names_stay_text(page):
    for chart in ("#timeline", "#block-map"):
        assert f"{NAME}:11 (step)" in page.locator(f"{chart} .legendtext").all_text_contents()
    page.locator("#block-map .trace.bars").nth(1).locator(".point").first.hover(force=True)
    assert NAME in page.wait_for_selector("#block-map .hovertext").text_content()
    assert page.locator("a").count() == 0


@pytest.mark.parametrize("chart", ["#timeline", "#block-map"])
def test_a_double_click_undoes_a_zoom(page, chart):
    def view():
        return page.locator(chart).evaluate(
            "({layout}) => [layout.xaxis.range, layout.yaxis.range]"
        )

    area, whole = page.locator(f"{chart} .nsewdrag"), view()
    area.scroll_into_view_if_needed()

    drag_across(page, area, 0.3, 0.6)
    eventually(lambda: view() != whole)
    double_click_slowly(page, area)
    eventually(lambda: view() == whole)
