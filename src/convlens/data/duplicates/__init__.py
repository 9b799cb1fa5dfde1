"""Finding near-duplicates: images that were saved again, resized, re-exposed or slightly cropped.

`search` proposes pairs by their coarse outline, `matching` compares each pair's pixels, and
`linking` makes groups of the pairs that match.
"""

from convlens.data.duplicates.linking import near_duplicates as near_duplicates
