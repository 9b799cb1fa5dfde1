"""All that needs Pillow: decoding images and fitting them to a shape."""
