"""Where a plan's buffers lie, and where their memory comes from."""
