"""Gradio: the top three names, and images as its default lossy WebP."""

from functools import partial

import deployed
import gradio

with gradio.Blocks(analytics_enabled=False) as app:
    for name in deployed.NAMES:
        classify = partial(deployed.probabilities_of_upload, name)
        gradio.Button().click(
            classify, gradio.Image(type="pil"), gradio.Label(num_top_classes=3), api_name=name
        )
    inputs = [gradio.Slider(1, 4, value=2), gradio.Image()]
    gradio.Button().click(
        lambda _, pixels: deployed.enlarged(pixels), inputs, gradio.Image(), api_name="enlarge"
    )

app.launch(server_name="127.0.0.1", server_port=deployed.PORT, share=False, ssr_mode=False)
