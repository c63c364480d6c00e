//! The source of a kernel, as far as it can be found.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// By number. A line that is out of reach has no text.
type Lines = BTreeMap<u32, Option<String>>;

/// The lines of each file, the kernel's own first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listing(pub(super) Vec<(Arc<str>, Lines)>);

impl Listing {
    pub(crate) fn of(kernel: &tegula_ir::Kernel) -> Self {
        let mut locations = Vec::from_iter(kernel.tensors.values().map(|tensor| &tensor.location));
        kernel.walk(&kernel.body, &mut |_, op| locations.push(&op.location));
        let mut files = Self::default().0;
        for location in locations.into_iter().filter(|location| location.line > 0) {
            let known = files.iter().position(|(file, _)| *file == location.file);
            let lines = match known {
                Some(place) => &mut files[place].1,
                None => &mut files.push_mut((Arc::clone(&location.file), BTreeMap::new())).1,
            };
            if let Entry::Vacant(line) = lines.entry(location.line) {
                line.insert(None);
                lines.extend(
                    tegula_ir::lines_around(location).into_iter().map(|(line, text)| (line, Some(text))),
                );
            }
        }
        Self(files)
    }
}
