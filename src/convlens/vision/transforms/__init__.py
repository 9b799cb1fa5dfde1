"""torchvision's transforms, on PIL images, on tensors and on whole batches."""
