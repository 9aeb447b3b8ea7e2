"""A slip of the hand runs no job that the reader did not choose."""

from playwright.async_api import expect

from tests.operations.scenes import bury, echo


async def test_the_second_half_of_a_double_click_does_not_press_what_the_next_page_put_there(page, yard, sql):
    await bury(yard, sql, [echo.bind()] * 3)
    await page.goto("/dead-letters")
    retry = page.locator("#dead-letters tbody").get_by_role("button", name="Retry")
    await retry.first.click()
    await expect(retry).to_have_count(2)
    await page.wait_for_load_state()
    await retry.first.hover()
    await page.evaluate("addEventListener('submit', (event) => { event.preventDefault(); window.posted = true })")
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    assert not await page.evaluate("window.posted")
    await retry.first.click()
    assert await page.evaluate("window.posted")


async def test_enter_on_a_tick_box_presses_no_button(page, yard, sql):
    [dead] = await bury(yard, sql, [echo.bind()])
    await page.goto("/dead-letters")
    for box in (page.locator("tbody input"), page.get_by_label("Tick all")):
        await box.check()
        await box.press("Enter")
    await page.get_by_role("button", name="Delete ticked").press("Enter")
    await expect(page.locator("h1")).to_have_text("Delete 1 dead letter?")
    assert (await yard.get(dead)).dead_letter


async def test_no_other_queue_or_worker_can_slide_under_the_pointer(page, yard, start_worker):
    await yard.pause("mail")
    await start_worker(echo)
    for address, button in (("/", "Resume mail"), ("/workers", "Quiet")):
        await page.goto(address)
        await page.get_by_role("button", name=button).hover()
        await expect(page.locator("#pulse")).to_have_text("Held while you point")


async def test_saying_that_a_list_is_held_does_not_move_it(page, yard, sql):
    await bury(yard, sql, [echo.bind()])
    await page.goto("/dead-letters")
    top = "document.querySelector('main').offsetTop"
    for width in range(320, 1300, 70):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.get_by_label("Tick all").uncheck()
        before = await page.evaluate(top)
        await page.get_by_label("Tick all").check()
        await expect(page.locator("#pulse")).to_have_text("Held while rows are ticked")
        assert await page.evaluate(top) == before, width
