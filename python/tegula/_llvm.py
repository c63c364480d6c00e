"""Turns LLVM IR into machine code, for the native module. LLVM is loaded on first use."""

import os
import threading

# A child that was forked in mid-compilation would inherit llvmlite's lock, held for ever.
_compiling = threading.Lock()
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def generate(ir: str, triple: str, cpu: str, features: str, assembly: bool) -> bytes:
    with _compiling:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        try:
            target = llvm.Target.from_triple(triple)
        except RuntimeError:
            # Only an export is for another architecture, and setting all of them up takes milliseconds.
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
            target = llvm.Target.from_triple(triple)
        with (
            target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small") as machine,
            llvm.create_context() as context,
            llvm.parse_assembly(ir, context) as module,
            llvm.create_pipeline_tuning_options() as tuning,
            llvm.create_pass_builder(machine, tuning) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            module.triple = triple
            module.data_layout = str(machine.target_data)
            module.verify()
            # The runtime's own pipeline also has `early-cse`, which llvmlite does not offer. Here that
            # is left to instruction selection and the machine passes.
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
            code: bytes = machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
            return code


def describe() -> str:
    with _compiling:
        import llvmlite.binding

        version = ".".join(map(str, llvmlite.binding.llvm_version_info))
        return f"LLVM {version} (llvmlite {llvmlite.__version__})"
