"""Networks and their files: tensors in, tensors out."""
