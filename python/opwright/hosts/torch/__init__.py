"""PyTorch. Only `dtensor` imports it before it is needed."""
