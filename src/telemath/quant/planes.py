"""The stored order of bit-planes and scales, and the weights that they stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from telemath.quant.format import BASE, PLANES, TILE, UNIT, Level


@dataclass(frozen=True, slots=True)
class Matrix:
    planes: NDArray[np.uint8]
    """[plane, tile, unit, 64], most significant first. Bit j of byte 4r + i is row r, input 4j + i of the unit."""
    scales: NDArray[np.float16]
    """[tile, group, 16]"""
    levels: dict[int, Level]
    offsets: NDArray[np.float16] | None = None
    """[tile, group, 16]"""
    bias: NDArray[np.float32] | None = None
    """[tile * 16]"""

    def weights(self, width: int) -> NDArray[np.float32]:
        """The padded matrix [outputs, inputs] at `width`, over prepared inputs. The kernels are tested against it."""
        level = self.levels[width]
        codes = _unpack(self.planes[: level.planes])
        groups = values(codes, level).reshape(len(codes), self.scales.shape[1], -1) * _untile(self.scales)
        if self.offsets is not None:
            groups += _untile(self.offsets)
        return groups.reshape(codes.shape)

    def bytes_read(self, width: int) -> int:
        """What one pass at `width` reads."""
        tables: list[NDArray[Any] | None] = [self.planes[: self.levels[width].planes], self.scales, self.offsets]
        return sum(table.nbytes for table in tables if table is not None)


def uniform_level(planes: int, half_range: float = 1.0, radix: int | None = None) -> Level:
    """A level whose high digit cuts [-half_range, half_range] into equal cells, which the low digit refines.

    With a radix below the default, the low digit reaches past its own cell, in coarser steps.
    """
    cells, refinements = 1 << min(planes, BASE), 1 << max(planes - BASE, 0)
    radix = radix or refinements
    largest = radix * (cells - 1) + refinements - 1
    return Level(planes=planes, radix=radix, step=2 * half_range / (cells * radix), center=largest / 2)


def values(codes: NDArray[np.uint8], level: Level) -> NDArray[np.float32]:
    """What 8-bit `codes` stand for at `level`, in units of their group's scale."""
    high = codes >> (PLANES - min(level.planes, BASE))
    low = (codes & 15) >> min(PLANES - level.planes, BASE)
    return ((level.radix * high + low).astype(np.float32) - level.center) * level.step


def pack(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Codes [outputs, inputs], in whole tiles and units, as `Matrix.planes`."""
    outputs, inputs = codes.shape
    words = np.ascontiguousarray(codes).view(np.uint32)  # four inputs each
    words = words.reshape(outputs // TILE, TILE, inputs // UNIT, 8).transpose(3, 0, 2, 1).copy()  # [j, tile, unit, r]
    planes = np.zeros((PLANES, *words.shape[1:]), np.uint32)
    for tile in range(0, outputs // TILE, 8):  # a few at a time stay in the processor's cache
        for plane in range(PLANES):
            for j in range(8):
                planes[plane, tile : tile + 8] |= (words[j, tile : tile + 8] >> (7 - plane) & 0x01010101) << j
    return planes.view(np.uint8)


def tiled(table: NDArray[np.floating]) -> NDArray[np.float16]:
    """One number a group, [outputs, groups], as `Matrix.scales`."""
    return np.ascontiguousarray(table.reshape(-1, TILE, table.shape[1]).transpose(0, 2, 1), np.float16)


def _unpack(planes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    _, tiles, units, _ = planes.shape
    codes = np.zeros((tiles, units, TILE, 8, 4), np.uint8)
    for index, plane in enumerate(planes):
        codes |= np.unpackbits(plane.reshape(tiles, units, TILE, 1, 4), axis=3, bitorder="little") << (7 - index)
    return codes.transpose(0, 2, 1, 3, 4).reshape(tiles * TILE, units * UNIT)


def _untile(table: NDArray[np.float16]) -> NDArray[np.float32]:
    return table.transpose(0, 2, 1).reshape(-1, table.shape[1], 1).astype(np.float32)
