"""The stored format, as docs/checkpoints.md gives it, and the refusal of files that break it."""

import json
import os
import shutil

import numpy as np
import pytest
import xxhash
from safetensors.numpy import load_file

from telemath import backends
from telemath.errors import CheckpointError
from telemath.quant.checkpoint import checksum, open_checkpoint, write_arrays
from telemath.quant.format import Level
from telemath.quant.planes import Matrix, pack, tiled, uniform_level, values

LAYER = "layer-001.safetensors"


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "checkpoint")


def resign(folder, change):
    """Change the manifest and give it the right checksum, as a faulty writer would."""
    fields = json.loads((folder / "telemath.json").read_text())
    del fields["checksum"]
    change(fields)
    fields["checksum"] = xxhash.xxh3_128_hexdigest(json.dumps(fields, sort_keys=True).encode())
    (folder / "telemath.json").write_text(json.dumps(fields))


def test_each_bit_is_stored_where_the_format_says():
    codes = np.random.default_rng(0).integers(256, size=(144, 96), dtype=np.uint8)
    plane, output, channel = np.indices((8, *codes.shape))
    stored = pack(codes)[plane, output // 16, channel // 32, 4 * (output % 16) + channel % 4] >> channel % 32 // 4 & 1
    assert (stored == codes >> 7 - plane & 1).all()


@pytest.mark.parametrize(
    ("planes", "radix", "code"), [(1, 1, 1), (3, 1, 5), (4, 1, 11), (5, 2, 22), (6, 3, 11 * 3 + 1), (8, 9, 11 * 9 + 6)]
)
def test_a_weight_follows_from_its_digits(planes, radix, code):
    codes, scales = np.zeros((32, 64), np.uint8), np.ones((32, 2))
    codes[17, 40], scales[17, 1] = 0b1011_0110, 3
    level = Level(planes=planes, radix=radix, step=0.5, center=2)
    weights = Matrix(pack(codes), tiled(scales), {4: level}, offsets=tiled(scales / 4)).weights(4)
    assert (weights[17, 40], weights[17, 41], weights[0, 0]) == (3 * 0.5 * (code - 2) + 0.75, -2.25, -0.75)


@pytest.mark.parametrize("planes", range(1, 9))
def test_a_uniform_level_gives_the_middle_of_each_cell(planes):
    cells = np.arange(256) >> 8 - planes
    assert values(np.arange(256, dtype=np.uint8), uniform_level(planes)) == pytest.approx(
        (2 * cells + 1) / 2**planes - 1
    )


def test_a_checkpoint_is_mapped_aligned_and_wholly_checksummed(tiny_checkpoint):
    checkpoint = open_checkpoint(tiny_checkpoint)
    assert {path.name for path in tiny_checkpoint.iterdir()} == {"telemath.json", *checkpoint.manifest.checksums}
    for block in [*checkpoint.weights.layers, checkpoint.weights.ends]:
        for matrix in block.matrices.values():
            assert matrix.planes.ctypes.data % 64 == 0 and not matrix.planes.flags.writeable
    head = checkpoint.weights.ends.matrices["head"]
    assert [level.planes for level in head.levels.values()] == [6, 6, 6, 6, 6, 7, 8]


def test_a_copy_opens_even_with_a_reformatted_manifest(folder, tiny_checkpoint):
    fields = json.loads((folder / "telemath.json").read_text())
    (folder / "telemath.json").write_text(json.dumps(fields, indent=2, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert backends.load(folder).card == backends.load(tiny_checkpoint).card


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [os.unlink, flip_a_bit, lambda path: os.truncate(path, path.stat().st_size - 1), lambda path: os.truncate(path, 0)],
    ids=["missing", "altered", "cut", "empty"],
)
def test_damage_to_any_file_is_refused_by_name_and_nothing_is_deleted(folder, damage):
    for path in sorted(folder.iterdir()):
        content = path.read_bytes()
        damage(path)
        with pytest.raises(CheckpointError, match=f"damaged: {path.name}"):
            backends.load(folder)
        path.write_bytes(content)
    assert backends.load(folder).folder == folder


@pytest.mark.parametrize("text", ["[]", "7", "null", "{}", '"version"', '{"version": 1}', "[" * 100_000])
def test_a_manifest_that_is_something_else_is_refused(folder, text):
    (folder / "telemath.json").write_text(text)
    with pytest.raises(CheckpointError, match=r"telemath\.json"):
        backends.load(folder)


def test_a_newer_version_asks_for_an_upgrade(folder):
    (folder / "telemath.json").write_text('{"version": 99, "all": "different"}')
    with pytest.raises(CheckpointError, match=r"version 99.*upgrade"):
        backends.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(experts=8), "experts"),
        (lambda m: m.update(version="99"), "version"),
        (lambda m: m.update(widths=[4, 9]), "widths"),
        (lambda m: m.update(widths=[8, 7, 6, 5, 4, 3, 2]), "widths"),
        (lambda m: m["parts"][LAYER]["levels"]["q"].pop("2"), "lacks 2"),
        (lambda m: m["card"]["widths"].pop("4"), "card"),
        (lambda m: m["architecture"].update(layers=3), "layer-002"),
        (lambda m: m["architecture"].update(vocab_size=300), r"is [UI]8 \["),
        (lambda m: m["architecture"].update(kv_heads=4), "cannot share"),
        (lambda m: m["parts"][LAYER]["inputs"]["mlp"].update(group=48), "power of two"),
        (lambda m: m["parts"][LAYER]["inputs"]["mlp"].update(group=32), r"gate\.scales"),
        (lambda m: m["parts"][LAYER]["inputs"]["mlp"].update(rotation=128), "rotation"),
        (lambda m: m["parts"][LAYER]["levels"]["q"]["5"].update(radix=3), "radix"),
        (lambda m: m["checksums"].pop(LAYER), LAYER),
        (lambda m: m["checksums"].update({"../checkpoint/config.json": m["checksums"]["config.json"]}), "outside"),
    ],
)
def test_a_manifest_that_misdescribes_its_files_is_refused(folder, change, message):
    resign(folder, change)
    with pytest.raises(CheckpointError, match=message):
        backends.load(folder)


@pytest.mark.parametrize(
    ("file", "name", "array", "message"),
    [
        (LAYER, "mlp.permutation", np.arange(1, 65, dtype=np.int32), "permutation"),
        (LAYER, "mlp.scales", np.ones(64, np.float16), r"mlp\.scales is F16"),
        (LAYER, "q.bias", np.ones(60, np.float32), r"q\.bias"),
        (LAYER, "head_norms", np.ones((2, 10), np.float32), "only some layers"),
        (LAYER, "q.adapter", np.ones(64, np.float32), r"q\.adapter"),
        ("ends.safetensors", "head.bias", np.ones(272, np.float32), "bias"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(folder, file, name, array, message):
    write_arrays(folder / file, load_file(folder / file) | {name: array})
    resign(folder, lambda fields: fields["checksums"].update({file: checksum(folder / file)}))
    with pytest.raises(CheckpointError, match=message):
        backends.load(folder)
