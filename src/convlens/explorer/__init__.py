"""A network in the browser: a server for the numbers, and a page that only draws them."""
