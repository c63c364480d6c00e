//! The functions that entries call, for what WGSL lacks or leaves open. A module gets only those that it needs.

use crate::gpu::Features;

/// Puts in front of `module` the directives and declarations that it depends on.
pub(super) fn complete(mut module: String, features: Features) -> String {
    let sources = [
        include_str!("library/common.wgsl"),
        if features.u64 {
            include_str!("library/wide_native.wgsl")
        } else {
            include_str!("library/wide_pairs.wgsl")
        },
        if features.f16 {
            include_str!("library/f16_native.wgsl")
        } else {
            include_str!("library/f16_bits.wgsl")
        },
    ];
    // Blank lines part the declarations.
    let mut unused: Vec<&str> =
        sources.into_iter().flat_map(|source| source.trim_end().split("\n\n")).collect();
    let (mut used, mut callers) = (String::new(), module.clone());
    while !callers.is_empty() {
        let called: Vec<&str> = unused
            .extract_if(.., |item| name_of(item).is_some_and(|name| mentions(&callers, name)))
            .collect();
        callers = called.iter().flat_map(|item| [item, "\n\n"]).collect();
        used += &callers;
    }
    module.insert_str(0, &used);
    if mentions(&module, "coopMultiplyAdd") {
        // naga cannot see that a whole workgroup takes each branch around a product.
        module.insert_str(0, "enable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n");
    }
    for (name, extension) in [("f16", "f16"), ("u16", "wgpu_int16"), ("f64", "wgpu_f64")] {
        if mentions(&module, name) {
            module.insert_str(0, &format!("enable {extension};\n"));
        }
    }
    module
}

fn name_of(item: &str) -> Option<&str> {
    let rest =
        item.lines().find_map(|line| line.strip_prefix("fn ").or_else(|| line.strip_prefix("alias ")))?;
    rest.split(['(', ' ']).next()
}

/// Whether `name` is a whole word of `text`.
fn mentions(text: &str, name: &str) -> bool {
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.match_indices(name).any(|(start, _)| {
        !text[..start].ends_with(is_letter) && !text[start + name.len()..].starts_with(is_letter)
    })
}
