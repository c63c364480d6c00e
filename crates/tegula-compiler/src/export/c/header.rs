//! Writes the header of one kernel.

use std::fmt::{self, Formatter};

use tegula_bundle::{Parameter, Role, Signature};
use tegula_ir::binding::dimension_names;
use tegula_ir::{DType, Kernel, Param};

use super::lower::first_word;
use crate::cpu::Isa;
use crate::export::Guard;

pub(super) struct Header<'a> {
    pub(super) name: &'a str,
    /// What each of the object's symbols starts with.
    pub(super) prefix: &'a str,
    pub(super) symbols: &'a [String],
    pub(super) isa: Isa,
    pub(super) signature: &'a Signature,
    pub(super) kernel: &'a Kernel,
    pub(super) covers: &'a [String],
    pub(super) messages: &'a [String],
    pub(super) guards: &'a [Guard],
}

impl fmt::Display for Header<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { name, prefix, .. } = self;
        let (kernel, isa) = (comment(&self.signature.name), self.isa.name());
        writeln!(f, "/* The kernel `{kernel}`, compiled by Tegula {} for {isa}.", env!("CARGO_PKG_VERSION"))?;
        writeln!(
            f,
            " *\n * Call `{name}`, at the end of this file, and link the object that came with it. It covers:"
        )?;
        self.covers.iter().try_for_each(|covered| writeln!(f, " *   {}", comment(covered)))?;
        writeln!(f, " */\n#ifndef TEGULA_{prefix}\n#define TEGULA_{prefix}\n")?;
        let architecture = if self.isa == Isa::Neon { "__aarch64__" } else { "__x86_64__" };
        writeln!(f, "#if !defined({architecture}) || !defined(__ELF__)")?;
        writeln!(
            f,
            "#error \"`{name}` is an ELF object for {isa}, which this compiler does not target\"\n#endif\n"
        )?;
        writeln!(f, "{}", include_str!("runtime.h"))?;

        writeln!(f, "#ifdef __cplusplus\nextern \"C\" {{\n#endif")?;
        self.symbols
            .iter()
            .try_for_each(|symbol| writeln!(f, "uint32_t {symbol}(const uint64_t *, void *);"))?;
        writeln!(f, "#ifdef __cplusplus\n}}\n#endif\n")?;
        self.write_tensor_types(f)?;
        self.write_function(f)?;
        writeln!(f, "\n#endif")
    }
}

impl Header<'_> {
    fn write_tensor_types(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (place, parameter) in self.signature.parameters.iter().enumerate() {
            let Param::Tensor(tensor) = self.kernel.params[place] else { continue };
            let (dtype, rank) = (parameter.dtype.0, parameter.shape.len());
            let (role, constant) =
                if parameter.role == Role::Input { ("input", "const ") } else { ("output", "") };
            writeln!(f, "/* An {role} of {dtype}. */\ntypedef struct {{")?;
            writeln!(f, "    {constant}{} *data; /* the element at index zero */", c_type(dtype))?;
            if rank > 0 {
                let axes = comment(&dimension_names(self.kernel, tensor).join(", "));
                writeln!(f, "    int64_t shape[{rank}]; /* {axes} */")?;
                writeln!(f, "    const int64_t *strides; /* in elements, or NULL for row-major order */")?;
            }
            writeln!(f, "}} {}_{};\n", self.name, identifier(parameter, place))?;
        }
        Ok(())
    }

    fn write_function(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { name, prefix, signature, .. } = self;
        // The underscore keeps a parameter apart from keywords, macros and the function's own variables.
        let declared = Vec::from_iter(signature.parameters.iter().enumerate().map(|(place, parameter)| {
            let own = identifier(parameter, place);
            match parameter.role {
                Role::Scalar => format!("{} {own}_", c_type(parameter.dtype.0)),
                Role::Input | Role::Output => format!("{name}_{own} {own}_"),
            }
        }));
        writeln!(
            f,
            "/* Runs the kernel to its end. Arguments that do not suit it are refused before anything is written. */"
        )?;
        let declared = if declared.is_empty() { "void".to_owned() } else { declared.join(", ") };
        writeln!(f, "static inline tegula_status {name}({declared}) {{")?;

        writeln!(f, "    static const char *const failures[] = {{\n        NULL,")?;
        self.messages.iter().try_for_each(|message| writeln!(f, "        {},", literal(message)))?;
        writeln!(f, "    }};\n    static const tegula_v1_variant variants[] = {{")?;
        for (number, Guard { program, .. }) in self.guards.iter().enumerate() {
            writeln!(f, "        {{{prefix}_guard{number}, {prefix}_code{program}}},")?;
        }
        writeln!(f, "        {{NULL, NULL}},\n    }};\n    static const tegula_v1_kernel kernel = {{")?;
        let level = match self.isa {
            Isa::Avx2 => 3,
            Isa::Avx512 => 4,
            Isa::Neon => 0,
        };
        let uncovered =
            format!("the object does not cover these arguments, but only: {}", self.covers.join("; or "));
        writeln!(
            f,
            "        {level}, {prefix}_check, failures, variants,\n        {},",
            literal(&uncovered)
        )?;

        writeln!(f, "    }};\n    const tegula_v1_argument arguments[] = {{")?;
        for (place, parameter) in signature.parameters.iter().enumerate() {
            writeln!(f, "        {{{}}},", argument(parameter, place))?;
        }
        writeln!(f, "        {{NULL, TEGULA_V1_SCALAR, 0, 0, NULL, NULL, NULL}},\n    }};")?;
        let given = first_word(signature, signature.parameters.len());
        let packed = self.guards.iter().map(|guard| guard.words.len()).fold(1, usize::max);
        writeln!(f, "    uint64_t given[{}], packed[{}];", given + 1, packed + 1)?;
        writeln!(f, "    return tegula_v1_launch(&kernel, arguments, given, packed);\n}}")
    }
}

/// The fields of a `tegula_v1_argument`.
fn argument(parameter: &Parameter, place: usize) -> String {
    let (own, rank) = (identifier(parameter, place), parameter.shape.len());
    let (role, memory) = match (parameter.role, rank) {
        (Role::Scalar, _) => ("SCALAR", format!("&{own}_, NULL, NULL")),
        (role, _) => {
            let layout =
                if rank == 0 { "NULL, NULL".to_owned() } else { format!("{own}_.shape, {own}_.strides") };
            (if role == Role::Input { "INPUT" } else { "OUTPUT" }, format!("{own}_.data, {layout}"))
        }
    };
    format!("{}, TEGULA_V1_{role}, {}, {rank}, {memory}", literal(&parameter.name), parameter.dtype.0.bits())
}

fn identifier(parameter: &Parameter, place: usize) -> String {
    let is_plain = parameter.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain { parameter.name.clone() } else { format!("argument{place}") }
}

/// A type that C lacks is passed as its bits.
fn c_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "bool".to_owned(),
        DType::F32 => "float".to_owned(),
        DType::F64 => "double".to_owned(),
        _ => format!("{}int{}_t", if dtype.is_signed_integer() { "" } else { "u" }, 8 * dtype.bytes()),
    }
}

fn literal(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

fn comment(text: &str) -> String {
    text.replace("*/", "* /").replace("/*", "/ *")
}
