"""What other tools write: GGUF blocks, oneDNN logs and benchdnn case files."""
