"""Checks the kernels against plain numpy, on random weights that use all of the format's room.

It needs neither torch nor pytest, so it also runs under an emulator: python -m tests.backends.synthetic
"""

import tempfile
from contextlib import closing
from functools import reduce
from pathlib import Path

import numpy as np

from telemath.backends.base import Run
from telemath.backends.cpu.backend import Decoder
from telemath.quant.checkpoint import map_weights, write_arrays
from telemath.quant.format import ENDS, HEAD, LAYER, Architecture, Input, Level, Part, layer_file, padded
from telemath.quant.planes import pack, tiled
from tests.backends.running import logits_of

WIDTHS = (2, 3, 4, 5, 6, 7, 8)
ROW_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 33, 70)


def random_shape(rng, layers=2, hidden_size=None):
    kv_heads = int(rng.integers(1, 4))
    return Architecture(
        layers=layers,
        hidden_size=hidden_size or int(rng.integers(33, 200)),
        mlp_size=int(rng.integers(33, 300)),
        heads=kv_heads * int(rng.integers(1, 4)),
        kv_heads=kv_heads,
        head_size=int(rng.choice([10, 32, 64, 80, 128])),
        vocab_size=int(rng.integers(70, 150)),
        context=4096,
        norm_epsilon=1e-5,
        rope_scale=float(rng.uniform(0.9, 1.1)),
    )


def random_weights(folder, rng, shape, groups, offsets, widths=WIDTHS, exact=False):
    """Write weight files, and map them. Each input takes one of `groups`.

    With `exact` the layers add nothing and the head's inputs are whole numbers that reach 127 in every 32 channels,
    so that rounding the activations to int8 loses nothing.
    """
    parts, head_norms = {}, rng.random() < 0.5
    for file, layout in [*((layer_file(index), LAYER) for index in range(shape.layers)), (ENDS, HEAD)]:
        arrays, inputs, levels = {}, {}, {}
        for source, names in layout.items():
            inputs[source] = _input(arrays, rng, source, shape.shape(names[0])[1], int(rng.choice(groups)), exact)
            for name in names:
                levels[name] = _matrix(arrays, rng, name, shape, source, inputs[source].group, offsets, widths)
        if file == ENDS:
            _embeddings(arrays, rng, shape, exact)
        elif exact:
            arrays |= {name: array * 0 for name, array in arrays.items() if name.startswith(("o.", "down."))}
        if head_norms and file != ENDS:
            arrays["head_norms"] = rng.uniform(0.5, 1.5, (2, shape.head_size)).astype(np.float32)
        write_arrays(folder / file, arrays)
        parts[file] = Part(inputs=inputs, levels=levels)
    return map_weights(folder, shape, widths, parts)


def _input(arrays, rng, source, channels, group, exact):
    size = padded(channels, max(64, group))
    scales = rng.choice([-1, 1], size) * rng.uniform(0.7, 1.4, size)
    arrays[f"{source}.scales"] = (np.ones(size) if exact else scales).astype(np.float32)
    if exact:
        return Input(group=group, rotation=1)
    if source in ("attention", "mlp", "final"):
        arrays[f"{source}.norm"] = rng.uniform(0.7, 1.4, size).astype(np.float32)
    if rng.random() < 0.5:
        arrays[f"{source}.permutation"] = rng.permutation(size).astype(np.int32)
    return Input(group=group, rotation=int(rng.choice([block for block in (1, 32, 64, 128, 256) if not size % block])))


def _matrix(arrays, rng, name, shape, source, group, offsets, widths):
    (outputs, channels), size = shape.shape(name), len(arrays[f"{source}.scales"])
    real = (np.arange(padded(outputs, 16)) < outputs)[:, None]
    codes = rng.integers(256, size=(len(real), size), dtype=np.uint8)
    if name == "head":
        codes[0], codes[1] = 255, 0  # with the extreme embeddings, these saturate a sum that is too narrow
    arrays[f"{name}.planes"] = pack(codes)[: max(widths)]
    table = real * rng.uniform(0.5, 1.5, (len(real), size // group)) / np.sqrt(channels)
    arrays[f"{name}.scales"] = tiled(table)
    if offsets:
        arrays[f"{name}.offsets"] = tiled(table * rng.normal(0, 0.3, table.shape))
    if name != "head" and rng.random() < 0.5:
        arrays[f"{name}.bias"] = (real[:, 0] * rng.normal(0, 0.3, len(real))).astype(np.float32)
    return {width: _level(rng, width) for width in widths}


def _level(rng, planes):
    highs, lows = 1 << min(planes, 4), 1 << max(planes - 4, 0)
    radix = int(rng.choice([lows, rng.integers(1, lows + 1)]))
    largest = radix * (highs - 1) + lows - 1
    return Level(planes=planes, radix=radix, step=2.5 / (largest + 1), center=largest * rng.uniform(0.45, 0.55))


def _embeddings(arrays, rng, shape, exact):
    codes = rng.integers(-127, 128, (shape.vocab_size, padded(shape.hidden_size)), dtype=np.int8)
    codes[0], codes[1], codes[:, ::32] = 127, -127, -127
    arrays["embeddings"] = codes.reshape(shape.vocab_size, -1, 64)
    scales = rng.uniform(0.005, 0.02, (shape.vocab_size, 1 if exact else codes.shape[1] // 64))
    arrays["embeddings.scales"] = np.broadcast_to(scales, arrays["embeddings"].shape[:2]).astype(np.float32)
    arrays["frequencies"] = (1000.0 ** -np.linspace(0, 1, shape.head_size // 2)).astype(np.float32)


def plain_logits(weights, tokens, widths):
    """The forward pass as docs/checkpoints.md describes it, in float64 and with nothing rounded."""
    shape, count = weights.architecture, len(tokens)
    widths = np.array([weights.widths[-1], *widths[1:]])
    angles = np.arange(count)[:, None, None] * weights.frequencies.astype(np.float64)

    def normal(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + shape.norm_epsilon)

    def multiply(block, source, x):
        vector = block.inputs[source]
        x = np.pad(x, [(0, 0), (0, len(vector.scales) - x.shape[1])]) * (1 if vector.norm is None else vector.norm)
        x = (x if vector.permutation is None else x[:, vector.permutation]) * vector.scales
        halves = [np.array([[1, 1], [1, -1]]) / np.sqrt(2)] * (vector.rotation.bit_length() - 1)
        x = (x.reshape(-1, vector.rotation) @ reduce(np.kron, halves, np.ones((1, 1)))).reshape(x.shape)
        for name in (LAYER | HEAD)[source]:
            matrix = block.matrices[name]
            y = sum((widths == width)[:, None] * (x @ matrix.weights(width).T) for width in set(widths))
            yield (y + (0 if matrix.bias is None else matrix.bias))[:, : shape.shape(name)[0]]

    def rotary(x):
        (a, b), cos, sin = np.split(x, 2, axis=-1), np.cos(angles), np.sin(angles)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1) * shape.rope_scale

    state = weights.embed(np.array(tokens)).astype(np.float64)
    for layer in weights.layers:
        q, k, v = (y.reshape(count, -1, shape.head_size) for y in multiply(layer, "attention", normal(state)))
        if layer.head_norms is not None:
            q, k = normal(q) * layer.head_norms[0], normal(k) * layer.head_norms[1]
        k, v = (y.repeat(shape.heads // shape.kv_heads, axis=1) for y in (rotary(k), v))
        scores = np.tril(np.exp(np.einsum("ihd,jhd->hij", rotary(q), k) / np.sqrt(shape.head_size)))
        attended = np.einsum("hij,jhd->ihd", scores / scores.sum(-1, keepdims=True), v)
        state = state + next(multiply(layer, "attended", attended.reshape(count, -1)))
        gate, up = multiply(layer, "mlp", normal(state))
        state = state + next(multiply(layer, "activated", gate / (1 + np.exp(-gate)) * up))
    return next(multiply(weights.ends, "final", normal(state)))


def check_product(folder, seed, group, offsets, widths=WIDTHS):
    """The matrix product is exact, to the last plane, at every width and row count."""
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, layers=1, hidden_size=int(rng.integers(33, 600)))
    weights = random_weights(folder, rng, shape, [group], offsets, widths, exact=True)
    tokens = [5, *range(max(ROW_COUNTS))]
    with closing(Decoder(weights)) as decoder:
        for width in widths:
            expected = plain_logits(weights, tokens, [width] * len(tokens))
            for rows in ROW_COUNTS:
                (logits,) = decoder.forward([Run(decoder.new_cache(), tokens[: rows + 1], [width] * (rows + 1), rows)])
                np.testing.assert_allclose(logits, expected[1 : rows + 1], 1e-4, 1e-4, err_msg=f"{width=} {rows=}")


def check_forward(folder, seed, groups, offsets, widths=WIDTHS):
    """A whole pass is right but for int8 activations, and does not depend on how its rows are grouped."""
    rng = np.random.default_rng(seed)
    weights = random_weights(folder, rng, random_shape(rng), groups, offsets, widths)
    tokens, mixed = rng.integers(2, 70, size=150).tolist(), rng.choice(widths, 150).tolist()
    with closing(Decoder(weights)) as decoder:
        whole, expected = logits_of(decoder, tokens, mixed), plain_logits(weights, tokens, mixed)
        errors = np.linalg.norm(whole - expected, axis=1) / np.linalg.norm(expected, axis=1)
        assert errors.mean() < 0.02 and errors.max() < 0.05, f"mean {errors.mean()}, largest {errors.max()}"

        for width in widths:
            whole, cache = logits_of(decoder, tokens, width), decoder.new_cache()
            for rows in ROW_COUNTS:
                start, part = len(cache), tokens[len(cache) : len(cache) + rows]
                (logits,) = decoder.forward([Run(cache, part, [width] * len(part), len(part))])
                np.testing.assert_array_equal(logits, whole[start : len(cache)], f"{width=} {rows=}")


def main():
    from telemath.backends.cpu.jit import instruction_set

    for check, *arguments in [
        (check_product, 0, 64, False),
        (check_product, 1, 32, True, (4, 8)),
        (check_forward, 2, [64, 128], False),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder), *arguments)
    print(instruction_set().__name__)


if __name__ == "__main__":
    main()
