"""Attention over paged caches. A page is float16 [layer, key/value head, keys or values, token, head size]."""
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl
from torch import Tensor

from telemath.backends.paged import PAGE
from telemath.quant.format import TILE, Architecture, padded

_PAGE = tl.constexpr(PAGE)
_PROGRAMS = 256  # enough to fill a GPU
_MOST_SPLITS = 32


def page_size(shape: Architecture, layers: int) -> int:
    """The numbers that so many layers keep in a page."""
    return layers * shape.kv_heads * 2 * PAGE * shape.head_size


def attend(qkv: Tensor, rope: Tensor, places: Tensor, norms: Tensor | None, shape: Architecture, layer: int) -> Tensor:
    """Stores the rows' keys and values, and attends. `qkv` is overwritten.

    A row's place is its position, or -1 for padding, and the address of its sequence's table of pages. Few rows would
    leave the GPU idle, so each one's pages are split among several programs.
    """
    rows, heads, kv_heads, size = len(qkv), shape.heads, shape.kv_heads, shape.head_size
    splits = min(triton.next_power_of_2(triton.cdiv(_PROGRAMS, rows * kv_heads)), _MOST_SPLITS)
    start, block = page_size(shape, layer), max(triton.next_power_of_2(size), 16)
    parts, weights = qkv.new_empty(rows, heads, splits, size), qkv.new_empty(rows, heads, splits)
    attended = qkv.new_empty(rows, heads * size)
    common = {"HEADS": heads, "SIZE": size, "BLOCK": block}
    _rotate[rows, heads + kv_heads](
        qkv, rope, places, norms, start, shape.norm_epsilon,
        STRIDE=qkv.stride(0), ROPE_STRIDE=rope.stride(0), KEYS=padded(heads * size, TILE),
        VALUES=padded(kv_heads * size, TILE), num_warps=1, **common,
    )  # fmt: skip
    _attend[rows, kv_heads, splits](
        qkv, places, parts, weights, start,
        STRIDE=qkv.stride(0), SHARING=heads // kv_heads, QUERIES=max(triton.next_power_of_2(heads // kv_heads), 16),
        **common,
    )  # fmt: skip
    _combine[(rows * heads,)](parts, weights, attended, SIZE=size, BLOCK=block, SPLITS=splits)
    return attended


@triton.jit
def _keys(places, row, page, start, kv_head, SIZE: tl.constexpr):
    """Where one head's keys begin in one of a row's pages. Its values follow them."""
    table = tl.load(places + 2 * row + 1).to(tl.pointer_type(tl.int64))
    address = tl.multiple_of(tl.load(table + page).to(tl.pointer_type(tl.float16)), 16)
    return address + start + kv_head * 2 * _PAGE * SIZE


@triton.jit
def _rotate(
    qkv, rope, places, norms, start, epsilon,
    STRIDE: tl.constexpr, ROPE_STRIDE: tl.constexpr, KEYS: tl.constexpr, VALUES: tl.constexpr,
    HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Normalizes and turns one head. A query stays in place, and a key goes to its page with its value."""
    row, head, pair = tl.program_id(0), tl.program_id(1), tl.arange(0, BLOCK // 2)
    half: tl.constexpr = SIZE // 2
    is_key, inside, position = head >= HEADS, pair < half, tl.load(places + 2 * row)
    source = qkv + row * STRIDE + tl.where(is_key, KEYS - HEADS * SIZE, 0) + head * SIZE + pair
    a, b = tl.load(source, inside, 0), tl.load(source + half, inside, 0)
    if norms is not None:
        factor, norm = tl.rsqrt(tl.sum(a * a + b * b) / SIZE + epsilon), norms + tl.where(is_key, SIZE, 0) + pair
        a, b = a * factor * tl.load(norm, inside, 0), b * factor * tl.load(norm + half, inside, 0)
    turn = rope + row * ROPE_STRIDE + pair
    cos, sin = tl.load(turn, inside, 0), tl.load(turn + half, inside, 0)
    a, b = a * cos - b * sin, b * cos + a * sin
    if head < HEADS:
        tl.store(source, a, inside)
        tl.store(source + half, b, inside)
    elif position >= 0:
        key = _keys(places, row, position // _PAGE, start, head - HEADS, SIZE) + position % _PAGE * SIZE + pair
        tl.store(key, a, inside)
        tl.store(key + half, b, inside)
        tl.store(key + _PAGE * SIZE, tl.load(source + VALUES, inside, 0), inside)
        tl.store(key + _PAGE * SIZE + half, tl.load(source + VALUES + half, inside, 0), inside)


@triton.jit
def _attend(
    qkv, places, parts, weights, start,
    STRIDE: tl.constexpr, SHARING: tl.constexpr, QUERIES: tl.constexpr,
    HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The heads that share one key, over one split of the pages: their mean value, and the log of its weight."""
    row, kv_head, split, splits = tl.program_id(0), tl.program_id(1), tl.program_id(2), tl.num_programs(2)
    query, token, channel = tl.arange(0, QUERIES), tl.arange(0, _PAGE), tl.arange(0, BLOCK)[None, :]
    head, real = kv_head * SHARING + query, (query[:, None] < SHARING) & (channel < SIZE)
    queries = tl.load(qkv + row * STRIDE + head[:, None] * SIZE + channel, real, 0).to(tl.float16)
    length = tl.load(places + 2 * row).to(tl.int32) + 1

    peak, mass = tl.full((QUERIES,), -1e30, tl.float32), tl.full((QUERIES,), 1e-30, tl.float32)
    total = tl.full((QUERIES, BLOCK), 0, tl.float32)
    page = split
    while page * _PAGE < length:
        seen = page * _PAGE + token < length
        where = _keys(places, row, page, start, kv_head, SIZE) + token[:, None] * SIZE + channel
        keys = tl.load(where, seen[:, None] & (channel < SIZE), 0)
        values = tl.load(where + _PAGE * SIZE, seen[:, None] & (channel < SIZE), 0)
        scores = tl.where(seen[None, :], tl.dot(queries, tl.trans(keys)) * SIZE**-0.5, -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = tl.dot(shares.to(tl.float16), values, total * fade[:, None])
        peak, mass = higher, mass * fade + tl.sum(shares, 1)
        page += splits

    part = (row * HEADS + head) * splits + split
    tl.store(parts + part[:, None] * SIZE + channel, total / mass[:, None], real)
    tl.store(weights + part, peak + tl.log(mass), query < SHARING)


@triton.jit
def _combine(parts, weights, attended, SIZE: tl.constexpr, BLOCK: tl.constexpr, SPLITS: tl.constexpr):
    head, channel = tl.program_id(0), tl.arange(0, BLOCK)
    part = head * SPLITS + tl.arange(0, SPLITS)
    logs = tl.load(weights + part)
    means = tl.load(parts + part[:, None] * SIZE + channel[None, :], channel[None, :] < SIZE, 0)
    shares = tl.exp(logs - tl.max(logs))
    tl.store(attended + head * SIZE + channel, tl.sum(means * shares[:, None], 0) / tl.sum(shares), channel < SIZE)
