"""The trainable networks, and the tensors that they take."""
