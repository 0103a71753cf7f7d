"""The playground of `nmn serve`: a dialog in the browser whose programs and maps can be changed.

`editing` holds one dialog, `tab` what one browser tab does with it, and `screen` draws that. Only
`layout` and `server` import Gradio.
"""
