"""A program that writes the object code of the kernel named on its command line to standard output."""

import importlib
import sys

import llvmlite.binding as llvm

from bayesdsl.mcmc.machine.loader import ENTRY, host_machine


def object_code(name: str) -> bytes:
    compiled = importlib.import_module(f"bayesdsl.mcmc.machine.{name}").entry()
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != ENTRY:
            each.linkage = "internal"
    machine = host_machine()
    # The loops that matter are vectors already, and most are short.
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_unrolling = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code(sys.argv[1]))
