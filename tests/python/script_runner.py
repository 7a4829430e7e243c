"""Runs emitted scripts, all in this one process. As a command, it serves tests/scripts/cases.cpp.

python script_runner.py build/release/tests/script_cases triton FOLDER random 0 100
"""

import functools
import os
import subprocess
import sys
import traceback
import types
from pathlib import Path

import safetensors.torch
import torch


@functools.lru_cache(maxsize=1)
def imported(path):
    """The module that a script is."""
    module = types.ModuleType(Path(path).stem)
    module.__file__ = str(path)
    exec(compile(Path(path).read_text(), path, "exec"), module.__dict__)
    return module


def run(script, inputs, outputs):
    """The script's error, or nothing."""
    module = imported(script)
    try:
        results = module.load(os.environ.get("TENON_TEST_DEVICE"))(safetensors.torch.load_file(inputs))
    except module.Error as error:
        return str(error)
    except Exception as error:
        traceback.print_exc(limit=-3)
        return f"an unexpected {type(error).__name__}"
    safetensors.torch.save_file({str(position): x.cpu() for position, x in enumerate(results.values())}, outputs)
    return ""


def series(script, feeds):
    """For each dict of arrays in turn, one model's outputs or its error."""
    module = imported(script)
    model = module.load()
    results = []
    for arrays in feeds:
        try:
            outputs = model({name: torch.tensor(array) for name, array in arrays.items()})
            results.append({name: x.numpy() for name, x in outputs.items()})
        except module.Error as error:
            results.append(str(error))
    return results


def compile_kernels(script, arrays):
    """Each kernel that a run would launch, by name, compiled for sm_90. That takes no GPU."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile
    from triton.runtime.jit import mangle_type

    module = imported(script)
    compiled = {}

    def launch(kernel, programs, result, tensors, sizes=(), faults=()):
        arguments = [*module.buffers_of(result, tensors, len(faults)), *sizes]
        source = ASTSource(kernel, dict(zip(kernel.arg_names, map(mangle_type, arguments), strict=True)))
        compiled[kernel.__name__] = compile(source, GPUTarget("cuda", 90, 32), module.OPTIONS | module.CUDA_OPTIONS)
        return result

    module.launch = launch
    model = module.Model(module.PROGRAM._replace(choose_device=module.any_device), None, None)
    model({name: torch.tensor(array) for name, array in arrays.items()})
    return compiled


def judge(*command):
    """The lines of the verdicts."""
    verdicts = []
    with subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        for line in program.stdout:
            if line.startswith("run\t"):
                print(run(*line.rstrip("\n").split("\t")[1:]).replace("\n", " "), file=program.stdin, flush=True)
            else:
                verdicts.append(line.rstrip("\n"))
    assert program.returncode == 0, verdicts[-1:]
    return verdicts


if __name__ == "__main__":
    print("\n".join(judge(*sys.argv[1:])))
