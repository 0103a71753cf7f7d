"""The `photo` model: any photograph and any noun phrase, on pretrained networks.

A detector turns the photo into regions (`encoder.py`), modules without weights run over them
(`library.py`), and rules turn English into programs (`parser.py`).
"""
