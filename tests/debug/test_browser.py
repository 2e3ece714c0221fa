import ynnviz as yv


def test_a_click_on_a_cell_reaches_the_widget(page):
    widget = yv.Graph(y=yv.input("x", (3,)) * 2).inspect(x=[1, 2, 3]).explore()
    page.set_content("<div id=host></div>")
    page.add_script_tag(content=widget.canvas._esm.replace("export default { render };", ""))
    page.evaluate(
        "html => render({ el: host, model: { get: () => html, on() {}, send: (m) => (window.sent = m) } })",
        widget.canvas.html,
    )
    page.locator(".yv-cell", has_text="y[2] = 6").click()
    widget.canvas._handle_custom_msg(page.evaluate("window.sent"), [])
    assert (widget.explanation.index, widget.explanation.value) == ((2,), 6)
