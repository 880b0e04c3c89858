"""Holds test/support/block_formats.hpp, which every cast kernel is held to, against ml_dtypes."""

import subprocess

import numpy as np
import pytest

from programs import program

ml_dtypes = pytest.importorskip("ml_dtypes", reason="see analysis/requirements-dev.txt")
E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
#: The type of the codes, the channels of a block, and the type of its scale.
FORMATS = {"mxfp8": (E4M3, 32, E8M0), "mxfp4": (E2M1, 32, E8M0), "nvfp4": (E2M1, 16, E4M3)}
CASES = [("mxfp8", 1), ("mxfp4", 1), ("nvfp4", 1), ("nvfp4", 0.37), ("nvfp4", 2.0**-64)]


def reference(*words: object, data: bytes = b"") -> bytes:
    command = [program("../test/kernels/cpu/block_reference"), *map(str, words)]
    return subprocess.run(command, input=data, capture_output=True, check=True, timeout=60).stdout


def saturated(values: np.ndarray, kind: type) -> np.ndarray:
    largest = np.float32(ml_dtypes.finfo(kind).max)
    return np.clip(values, -largest, largest).astype(kind)


def cast(name: str, token: np.ndarray, tensor_scale: float) -> tuple[np.ndarray, np.ndarray]:
    kind, block, _ = FORMATS[name]
    values = token.astype(np.float32).reshape(-1, block)
    amax = np.abs(values).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        if name == "nvfp4":
            scales = saturated(amax / np.float32(6) / np.float32(tensor_scale), E4M3)
        else:
            # A cast to E8M0 would round to nearest.
            exact = amax.astype(np.float64) / float(ml_dtypes.finfo(kind).max)
            scales = np.exp2(np.ceil(np.log2(exact)).clip(-127)).astype(E8M0)
        divisors = scales.astype(np.float32) * np.float32(tensor_scale)
        return saturated(np.where(divisors == 0, values * 0, values / divisors), kind), scales


def row_of(codes: np.ndarray, scales: np.ndarray) -> bytes:
    bits = codes.view(np.uint8).ravel()
    if codes.dtype == E2M1:
        bits = bits[::2] | bits[1::2] << 4
    return bits.tobytes() + scales.tobytes()


@pytest.mark.parametrize(("name", "tensor_scale"), CASES)
def test_every_bf16_value_and_every_tie_is_cast_alike(name: str, tensor_scale: float) -> None:
    token = np.frombuffer(reference("token"), ml_dtypes.bfloat16)
    assert np.unique(token.view(np.uint16)).size == 2**16 - 256  # all that are finite
    codes, scales = cast(name, token, tensor_scale)
    assert np.unique(codes.view(np.uint8)).size == (254 if name == "mxfp8" else 16)
    found = reference("cast", name, token.size, tensor_scale, data=token.tobytes())
    np.testing.assert_array_equal(bytearray(found), bytearray(row_of(codes, scales)))


@pytest.mark.parametrize(("name", "tensor_scale"), CASES)
def test_every_code_under_every_scale_is_decoded_alike(name: str, tensor_scale: float) -> None:
    kind, block, scale_kind = FORMATS[name]
    every = np.arange(256, dtype=np.uint8)
    codes = np.tile(every % 16 if kind == E2M1 else every, 256).view(kind).reshape(-1, block)
    scales = np.repeat(every, 256 // block).view(scale_kind).reshape(-1, 1)
    with np.errstate(all="ignore"):
        expected = codes.astype(np.float32) * (scales.astype(np.float32) * np.float32(tensor_scale))
    found = reference("decode", name, codes.size, tensor_scale, data=row_of(codes, scales))
    np.testing.assert_array_equal(np.frombuffer(found, np.float32), expected.ravel())


@pytest.mark.parametrize(("name", "size"), [("mxfp8", 7392), ("mxfp4", 3808), ("nvfp4", 4032)])
def test_the_size_of_a_deepseek_row(name: str, size: int) -> None:
    assert len(reference("cast", name, 7168, 1, data=bytes(2 * 7168))) == size
