"""Frozen pretrained networks from the Hugging Face hub, and image features made with them."""
