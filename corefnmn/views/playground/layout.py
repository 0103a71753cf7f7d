"""The page as Gradio components, and the events that connect them to a tab."""

import os
import sys
from typing import Any

import gradio as gr

from corefnmn.views.playground import screen
from corefnmn.views.playground.tab import MOST_TABS, Tabs

# The queue's settings for every event. Actions of all tabs run one at a time and in order, since
# they share the models. No input is a file, so Gradio neither stores, fetches nor serves any.
_ONE_AT_A_TIME: dict[str, Any] = {
    "concurrency_id": "models",
    "concurrency_limit": 1,
    "api_visibility": "private",
}


def build(tabs: Tabs) -> gr.Blocks:
    # Or Gradio sums up all events after each one, for a monitoring page that is not served.
    os.environ["GRADIO_ANALYTICS_CACHE_FREQUENCY"] = str(sys.maxsize)
    with gr.Blocks(title="CorefNMN playground", analytics_enabled=False, fill_width=True) as blocks:
        status = _html("status")
        _html("masthead", screen.asset("masthead.html"))
        with gr.Row(elem_id="columns"):
            with gr.Column(elem_id="side", scale=0, min_width=280):
                picture, names = _html("picture"), list(tabs.catalog.models)
                model = gr.Radio(names, value=names[0], label="Model", elem_id="model")
                modules = _html("modules")
            with gr.Column(elem_id="main", min_width=280):
                rounds = _html("rounds", script=screen.asset("script.js"))
                with gr.Column(elem_id="composer", min_width=0):
                    prompt = _html("prompt")
                    line = gr.Textbox(
                        label="A question or a program",
                        show_label=False,
                        placeholder="Type a question or a program",
                        submit_btn="Ask",
                        max_lines=8,
                        elem_id="line",
                    )
                    tools = _html("tools")

        def perform(action: object, request: gr.Request) -> list[str]:
            tab, progress = tabs.use(str(request.session_hash)), gr.Progress()
            tab.perform(action, lambda s: progress((s.done, s.total), s.title, unit=s.unit))
            return [*screen.draw(tab), tab.setup.model.name]

        def on_load(request: gr.Request) -> list[str]:
            return perform(["open"], request)

        def on_model(name: str, request: gr.Request) -> list[str]:
            return perform(["model", name], request)

        def on_action(event: gr.EventData, request: gr.Request) -> list[str]:
            return perform(event.action, request)

        def on_line(text: str, request: gr.Request) -> list[str]:
            return perform(["enter", text], request)

        outputs = [picture, modules, rounds, prompt, tools, model]
        options = _ONE_AT_A_TIME | {"show_progress_on": status}
        blocks.load(on_load, None, outputs, **options)
        model.input(on_model, model, outputs, trigger_mode="multiple", **options)
        rounds.act(on_action, None, outputs, trigger_mode="multiple", **options)
        line.submit(on_line, line, outputs, **options)
    blocks.state_session_capacity = MOST_TABS
    queue = blocks.queue(max_size=8 * MOST_TABS)._queue
    # In seconds. By default it looks for work a thousand times a second, even when no page is open.
    queue.sleep_when_free, queue.progress_update_sleep_when_free = 0.02, 0.1
    return blocks


def appearance() -> dict[str, Any]:
    """The options of `mount_gradio_app` for the page's look. Its fonts are the system's own."""
    theme = gr.themes.Base(
        primary_hue="sky",
        neutral_hue="slate",
        font=[gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")],
        font_mono=[gr.themes.Font("ui-monospace"), gr.themes.Font("monospace")],
    )
    for name in [name for name in vars(theme) if name.endswith("_dark")]:  # maps need a light page
        setattr(theme, name, getattr(theme, name.removesuffix("_dark")))
    return {"theme": theme, "head": screen.asset("head.html"), "footer_links": []}


def _html(name: str, value: str = "", script: str | None = None) -> gr.HTML:
    return gr.HTML(value, elem_id=name, js_on_load=script, apply_default_css=False)
