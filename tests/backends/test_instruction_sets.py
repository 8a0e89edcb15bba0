"""The kernels for other processors: run here where this one can, and cross-compiled where it cannot."""

import os
import platform
import subprocess
import sys

import pytest
from llvmlite import binding, ir

from telemath.backends.cpu import isa
from telemath.backends.cpu.vector import F32, I8, I16, I64, VOID, Pointer, Value

TARGETS = {
    "Avx2": ("haswell", "+avx2,+fma,+f16c"),
    "Portable": ("generic", ""),
}


@pytest.fixture(scope="module")
def checks(request):
    """Numba's target is fixed once a process. The processes start together, since they mostly compile."""
    host = binding.get_host_cpu_features()
    processes = {
        name: subprocess.Popen(
            [sys.executable, "-m", "tests.backends.synthetic"],
            cwd=request.config.rootpath,
            env={**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "TELEMATH_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for name, (cpu, features) in TARGETS.items()
        if all(host.get(feature) for feature in getattr(isa, name).needs)
    }
    yield processes
    for process in processes.values():
        with process:
            process.kill()


@pytest.mark.parametrize("name", TARGETS)
def test_a_restricted_target_gives_right_answers(checks, name):
    if name not in checks:
        pytest.skip(f"this {platform.machine()} processor lacks {name}")
    output, _ = checks[name].communicate(timeout=900)
    assert checks[name].returncode == 0 and output.split()[-1] == name, output


@pytest.mark.parametrize(
    ("features", "chosen"),
    [
        ("+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512vnni", "Avx512Vnni"),
        ("+avx2,+fma,+f16c,+avx512f,+avx512bw,-avx512vnni", "Avx2"),
        ("+avx,-avx2,+fma,+f16c", "Portable"),
        ("+neon,+dotprod", "Neon"),
        ("+neon,-dotprod", "Portable"),
        ("", "Portable"),
    ],
)
def test_the_best_instruction_set_that_a_processor_has_is_chosen(features, chosen):
    assert isa.best_for(features).__name__ == chosen


def test_neons_operations_compile_to_their_instructions():
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(VOID, [I64] * 2), "kernel")
    e = isa.Neon(ir.IRBuilder(function.append_basic_block()))
    codes, inputs = (Pointer(Value(e, argument), I8) for argument in function.args)
    dot = e.complete(e.accumulate(None, codes.load(4 * e.lanes), inputs.load(4 * e.lanes)))
    totals = inputs.view(F32)
    totals.store(e.fma(dot.to(F32), e.widen(codes.view(I16).load(e.lanes)), totals.load(e.lanes)))
    e.pause()
    e.builder.ret_void()

    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(features="+neon,+dotprod")
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    assert {"sdot", "fcvtl", "fmla", "isb"} <= set(machine.emit_assembly(parsed).split())
