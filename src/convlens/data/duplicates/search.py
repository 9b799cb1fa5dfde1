"""Pairs of images that may be copies, found in time proportional to the number of images."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from convlens.data import limits
from convlens.data.fingerprints import scrambled
from convlens.data.store import Pixels

Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = NDArray[np.intp]

FREQUENCIES = 6  # along each axis of a descriptor
HASH_BITS = 24
HASH_TABLES = 4
BUCKET = 512  # the images that each image is compared with, in each hash table
NEIGHBOURS = 6
FAR_RANK = 32  # of the neighbour that shows how alike different images are


class Neighbours(NamedTuple):
    rows: Rows  # (N, NEIGHBOURS), the nearest first
    distances: Floats  # (N, NEIGHBOURS): 1 − the cosine of the descriptors
    far_rows: Rows  # (N,)
    far_distances: Floats  # (N,)


def grey(pixels: Pixels) -> Floats:
    """(N, H, W), with Pillow's weights, so that a grey copy of a photo matches it."""
    if pixels.shape[3] < 3:
        return pixels[..., 0].astype(np.float32)
    weights = np.array([0.299, 0.587, 0.114], np.float32)
    colours = pixels[..., :3].astype(np.float32)
    return (colours.reshape(-1, 3) @ weights).reshape(pixels.shape[:3])


def low_frequencies(pixels: Pixels) -> Floats:
    """(N, FREQUENCIES²): the corner of a cosine transform whose window fades at the edges."""
    count, height, width, _ = pixels.shape
    across = grey(pixels).reshape(-1, width) @ _cosines(width).T
    return (_cosines(height) @ across.reshape(count, height, -1)).reshape(count, -1)


def descriptors(frequencies: Floats, height: int, width: int) -> Floats:
    """Unit vectors that exposure and a slight crop change little. A blank image gets zeros."""
    blank = np.outer(_cosines(height).sum(axis=1), _cosines(width).sum(axis=1)).ravel()
    values = frequencies - frequencies[:, :1] * (blank / blank[0])
    # Photos are strongest at the lowest frequencies, and a few would outvote the others.
    values *= np.hypot(*np.indices((FREQUENCIES, FREQUENCIES), np.float32)).ravel()
    sizes = np.abs(values)
    totals = np.einsum("nf->n", sizes)
    sizes /= np.where(totals > 0.01 * blank[0], totals, np.inf)[:, None]
    result: Floats = np.copysign(np.sqrt(sizes, out=sizes), values, out=sizes)
    return result


@cache
def _cosines(side: int) -> Floats:
    angles = np.pi * (np.arange(side, dtype=np.float32) + 0.5) / side
    waves: Floats = np.cos(np.arange(FREQUENCIES, dtype=np.float32)[:, None] * angles)
    return waves * np.sin(angles)


def hash_orders(vectors: Floats) -> Iterator[Rows]:
    """For each hash table, the rows sorted so that similar vectors tend to be close.

    This is locality-sensitive hashing: each bit says on which side of a random plane a vector is.
    """
    shape = (HASH_TABLES, vectors.shape[1], HASH_BITS)
    normals = (scrambled(np.arange(1, np.prod(shape) + 1)) / 2.0**64 - 0.5).astype(np.float32)
    powers = 2 ** np.arange(HASH_BITS, dtype=np.float32)
    centre = np.einsum("nf->f", vectors) / len(vectors)
    for planes in normals.reshape(shape):
        sides = vectors @ planes
        codes = (np.greater(sides, centre @ planes, out=sides) @ powers).astype(np.int64)
        yield np.sort(codes << 32 | np.arange(len(codes))) & 0xFFFFFFFF


def close_pairs(vectors: Floats, limit: float) -> tuple[Rows, Rows]:
    """Most of the pairs that are nearer than `limit`, where that is very near. It is quick."""
    found = []
    for order in hash_orders(vectors):
        in_order = vectors.take(order, axis=0)
        places = np.flatnonzero(np.einsum("nf,nf->n", in_order[1:], in_order[:-1]) > 1 - limit)
        low, high = np.sort([order[places], order[places + 1]], axis=0)
        found.append(low * len(vectors) + high)
    return np.divmod(np.unique(np.concatenate(found)), len(vectors))


def nearest(vectors: Floats) -> Neighbours:
    """Exact for a few thousand images. Beyond that, each is sought within its buckets."""
    count = len(vectors)
    is_exact = count <= HASH_TABLES * BUCKET
    orders = [np.arange(count)] if is_exact else list(hash_orders(vectors))
    most = min(NEIGHBOURS, count - 1)
    rank = min(FAR_RANK, count - 1)
    # A neighbour is one integer, its distance above its row, so that a plain sort ranks them.
    near = np.empty((count, len(orders), most), np.int64)
    far = np.empty((count, len(orders)), np.int64)
    for table, order in enumerate(orders):
        for bucket in np.array_split(order, 1 if is_exact else count // BUCKET):
            step = limits.rows_per_block(64 * len(bucket))
            for start in range(0, len(bucket), step):
                rows = bucket[start : start + step]
                ranked = _ranked(vectors, rows, bucket, start, rank)
                near[rows, table], far[rows, table] = ranked[:, :most], ranked[:, -1]
    merged = np.sort(near.reshape(count, -1))
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = merged.max()  # found in two tables
    return Neighbours(*_unpacked(np.sort(merged)[:, :most]), *_unpacked(far.min(axis=1)))


def _ranked(vectors: Floats, rows: Rows, bucket: Rows, start: int, rank: int) -> NDArray[np.int64]:
    steps = ((1.001 - vectors[rows] @ vectors[bucket].T) * 2**16).astype(np.int32)
    keys = steps << 12 | np.arange(len(bucket), dtype=np.int32)
    np.fill_diagonal(keys[:, start:], 2**30)
    keys.partition(rank - 1)
    keys = np.sort(keys[:, :rank])
    ranked: NDArray[np.int64] = (keys >> 12).astype(np.int64) << 32 | bucket[keys & 0xFFF]
    return ranked


def _unpacked(keys: NDArray[np.int64]) -> tuple[Rows, Floats]:
    return keys & 0xFFFFFFFF, ((keys >> 32) / 2**16 - 0.001).astype(np.float32)
