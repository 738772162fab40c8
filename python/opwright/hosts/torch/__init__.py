"""PyTorch. Only `dtensor`, `private_dispatch` and `stable` import it before it is needed."""
