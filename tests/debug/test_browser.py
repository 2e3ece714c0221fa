import ynnviz as yv
from tests.debug.networks import SAMPLES, network


def test_a_click_on_a_cell_reaches_the_widget(page):
    widget = yv.Graph(y=yv.input("x", (3,)) * 2).inspect(x=[1, 2, 3]).explore()
    page.set_content("<div id=host></div>")
    page.add_script_tag(content=widget.canvas._esm.replace("export default { render };", ""))
    page.evaluate(
        "html => "
        "render({ el: host, model: { get: () => html, on() {}, send: (m) => (window.all ??= []).push(m) } })",
        widget.canvas.html,
    )
    page.locator(".yv-cell", has_text="y[2] = 6").dblclick()
    (message,) = page.evaluate("window.all")
    widget.canvas._handle_custom_msg(message, [])
    widget.canvas._handle_custom_msg(message | {"cell": 0}, [])  # It counts the cells of the old page.
    assert (widget.explanation.index, widget.explanation.value) == ((2,), 6)


def test_selecting_a_layer_opens_its_details(page, tmp_path):
    yv.compare(network(), network().quantize(SAMPLES), SAMPLES).save(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    details = page.locator(".yv-layers details", has_text="relu_1").locator(".yv-layer")
    assert not details.is_visible()
    page.locator(".yv-mark", has_text="relu_1").click()
    assert details.is_visible()
    assert all(words in details.text_content() for words in ("none clipped", "Error by channel", "Round"))
