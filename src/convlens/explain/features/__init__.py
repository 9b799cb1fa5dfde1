"""What layers have learned: their kernels, their feature maps, and what excites them."""
